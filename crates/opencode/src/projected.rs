//! The newer layout: a row of `session_message` for each whole message, and `session_input` for
//! the inbox.

use abide_schema::{Delivery, Timestamp, Usage};
use rusqlite::Connection;
use serde::Deserialize;

use crate::{
    Error,
    convert::Converter,
    error::Fault,
    rows::{Row, Select, has_table},
    shapes::{File, Problem, Span, Tokens, ToolState, ending, origin},
};

/// A user's message, a synthetic one, or a prompt in the inbox.
#[derive(Deserialize)]
struct Said {
    text: String,
    #[serde(default)]
    files: Vec<File>,
}

#[derive(Deserialize)]
struct Shell {
    command: String,
    #[serde(default)]
    output: String,
}

#[derive(Deserialize)]
struct Compaction {
    #[serde(default)]
    summary: String,
    /// The last messages, which opencode keeps as text beside the summary.
    #[serde(default)]
    recent: String,
}

#[derive(Deserialize)]
struct Assistant {
    #[serde(default)]
    model: Model,
    content: Vec<Part>,
    finish: Option<String>,
    error: Option<Problem>,
    #[serde(default)]
    tokens: Tokens,
    #[serde(default)]
    time: Span,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    #[serde(rename = "providerID")]
    provider: String,
    id: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
        #[serde(default)]
        time: Span,
    },
    Tool {
        id: String,
        name: String,
        state: Box<ToolState>,
        #[serde(default)]
        time: Span,
    },
    #[serde(other)]
    Unknown,
}

/// Some versions wrote each message in both layouts, so this one counts only after the time
/// `until` at which the older one ends.
pub(crate) fn read(
    connection: &Connection,
    session: &str,
    until: Option<Timestamp>,
    converter: &mut Converter,
) -> Result<(), Fault> {
    if !has_table(connection, "session_message")? {
        return Ok(());
    }
    let has_seq = connection.column_exists(None, "session_message", "seq")?;
    let order = if has_seq { "seq" } else { "time_created, id" };
    let from = &format!("session_message WHERE session_id = ? ORDER BY {order}");
    Select { json: "data", tag: "type", from }.each(connection, [session], |row| {
        match row.tag {
            // Each assistant message names its model, and opencode's agents do not exist here.
            "agent-switched" | "model-switched" => {}
            _ if Some(row.time) <= until => {
                converter.skip("rows of `session_message` from before `message` ends", row.id);
            }
            _ => message(&row, converter)?,
        }
        Ok(())
    })
}

pub(crate) fn read_inbox(
    connection: &Connection,
    session: &str,
    converter: &mut Converter,
) -> Result<(), Fault> {
    if !has_table(connection, "session_input")? {
        return Ok(());
    }
    let is_beta = !connection.column_exists(None, "session_input", "admitted_seq")?;
    let order = if is_beta { "seq" } else { "admitted_seq" };
    let from =
        &format!("session_input WHERE session_id = ? AND promoted_seq IS NULL ORDER BY {order}");
    Select { json: "prompt", tag: "delivery", from }.each(connection, [session], |row| {
        let delivery = if row.tag == "queue" { Delivery::Queue } else { Delivery::Steer };
        if let Some(Said { text, files }) = row.parse(converter) {
            converter.prompt(&row, text, &files, Some(delivery))?;
        }
        Ok(())
    })
}

fn message(row: &Row, converter: &mut Converter) -> Result<(), Error> {
    match row.tag {
        "user" => {
            let Some(Said { text, files }) = row.parse(converter) else { return Ok(()) };
            converter.prompt(row, text, &files, None)?;
        }
        "assistant" => {
            let Some(message) = row.parse(converter) else { return Ok(()) };
            assistant(row, message, converter)?;
        }
        "synthetic" => {
            let Some(Said { text, .. }) = row.parse(converter) else { return Ok(()) };
            converter.spend(text.len())?;
            converter.log.synthetic(text, row.time);
        }
        "shell" => {
            let Some(Shell { command, output }) = row.parse(converter) else { return Ok(()) };
            converter.spend(command.len() + output.len())?;
            converter.log.shell(command, &output, row.time);
        }
        "compaction" => {
            let Some(message) = row.parse(converter) else { return Ok(()) };
            compaction(row, message, converter)?;
        }
        "system" => converter.skip("opencode's own system messages", row.id),
        _ => converter.skip("messages of an unknown type", row.id),
    }
    Ok(())
}

fn assistant(row: &Row, message: Assistant, converter: &mut Converter) -> Result<(), Error> {
    let (start, end) = message.time.or(row.time);
    let origin = origin(&message.model.provider, &message.model.id);
    converter.spend(origin.len())?;
    converter.log.begin_step(origin, start);
    for part in message.content {
        match part {
            Part::Text { text } => converter.text(row, text, Span::default())?,
            Part::Reasoning { text, time } => converter.reasoning(row, text, time)?,
            Part::Tool { id, name, state, time } => {
                converter.call(row, (id, name), *state, time)?
            }
            Part::Unknown => converter.skip("parts of an unknown type", row.id),
        }
    }
    let ending = ending(message.finish.as_deref(), message.error, message.time);
    converter.log.end_step(ending, message.tokens.into(), end);
    Ok(())
}

fn compaction(row: &Row, message: Compaction, converter: &mut Converter) -> Result<(), Error> {
    let Compaction { mut summary, recent } = message;
    if summary.trim().is_empty() {
        converter.skip("compactions that gave no summary", row.id);
        return Ok(());
    }
    if !recent.is_empty() {
        summary += &format!("\n\nThe most recent messages:\n\n{recent}");
    }
    converter.spend(summary.len())?;
    let keep_from = converter.log.length();
    converter.log.summary(summary, keep_from, Usage::default(), row.time);
    Ok(())
}
