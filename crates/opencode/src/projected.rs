//! The newer layout: a row of `session_message` for each whole message. opencode 2 has only this
//! one, and may keep a message's parts in `session_part`.

use abide_schema::{Delivery, Failure, Timestamp, Usage};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Error,
    convert::Converter,
    error::Fault,
    files::File,
    rows::{Row, Select, has_table},
    shapes::{Problem, Span, Tokens, ToolState, ending, origin},
};

const PARTS: Select = Select {
    json: "data",
    tag: "''",
    from: "(SELECT message_id AS id, ordinal, time_created, data FROM session_part) \
           WHERE id = ? ORDER BY ordinal",
};

/// A user's message, a synthetic one, or a prompt in the inbox.
#[derive(Deserialize)]
pub(crate) struct Said {
    text: String,
    #[serde(default)]
    files: Vec<File>,
    #[serde(default)]
    skills: Vec<Skill>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Skill {
    text: Option<String>,
}

#[derive(Deserialize)]
struct Shell {
    #[serde(rename = "shellID")]
    id: Option<String>,
    command: String,
    status: Option<String>,
    output: Option<ShellOutput>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ShellOutput {
    Text(String),
    Page { output: String },
}

#[derive(Deserialize)]
struct Compaction {
    status: Option<String>,
    #[serde(default)]
    summary: String,
    /// The last messages, which opencode keeps as text beside the summary.
    recent: Option<String>,
    /// May have `recent`, or `keepID`: the first of the messages that stay.
    #[serde(default)]
    metadata: Value,
    /// Only opencode 2 counts them.
    tokens: Option<Tokens>,
}

#[derive(Deserialize)]
struct Moved {
    location: Location,
}

#[derive(Deserialize)]
struct Location {
    directory: String,
}

/// The end of a run.
#[derive(Deserialize)]
struct Idle {
    error: Option<Problem>,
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

/// Where the rows begin that `message` does not have too.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    /// Some versions of opencode 1 wrote each message in both layouts, under different ids.
    AfterTime(Option<Timestamp>),
    /// The rows up to this one are the copies that opencode 2 made.
    AfterSeq(i64),
}

pub(crate) fn read(
    connection: &Connection,
    session: &str,
    start: Start,
    converter: &mut Converter,
) -> Result<(), Fault> {
    if !has_table(connection, "session_message")? {
        return Ok(());
    }
    let (rows, until) = match start {
        Start::AfterSeq(seq) => (format!("AND seq > {seq} ORDER BY seq"), None),
        Start::AfterTime(time) if connection.column_exists(None, "session_message", "seq")? => {
            ("ORDER BY seq".into(), time)
        }
        Start::AfterTime(time) => ("ORDER BY time_created, id".into(), time),
    };
    let from = &format!("session_message WHERE session_id = ? {rows}");
    let mut is_unanswered = false;
    Select { json: "data", tag: "type", from }.each(connection, [session], |row| {
        match row.tag {
            // Each assistant message names its model, and opencode's agents do not exist here.
            "agent-switched" | "model-switched" => {}
            _ if Some(row.time) <= until => {
                converter.skip("rows of `session_message` from before `message` ends", row.id);
            }
            "idle" if is_unanswered => failed_run(&row, converter)?,
            _ => message(connection, &row, converter)?,
        }
        is_unanswered = match row.tag {
            "user" => true,
            "assistant" | "idle" => false,
            _ => is_unanswered,
        };
        Ok(())
    })
}

impl Said {
    /// Adds it to the transcript, or with a delivery to the inbox.
    pub(crate) fn prompt(
        self,
        row: &Row,
        pending: Option<Delivery>,
        converter: &mut Converter,
    ) -> Result<(), Error> {
        let Self { mut text, files, skills, .. } = self;
        for skill in skills.into_iter().filter_map(|skill| skill.text) {
            converter.append(row, &mut text, &skill);
        }
        let (texts, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.is_text() && file.is_of_version_2());
        for file in &texts {
            converter.append_file(row, &mut text, file)?;
        }
        converter.prompt(row, text, &others, pending)
    }
}

pub(crate) fn synthetic(row: &Row, converter: &mut Converter) -> Result<(), Error> {
    let Some(Said { text, metadata, .. }) = row.parse(converter) else { return Ok(()) };
    // opencode 2 repeats a user's command and its output in a message for the model.
    if metadata["shellID"].as_str().is_some_and(|id| converter.shells.contains(id)) {
        return Ok(());
    }
    converter.synthetic(row, text)
}

fn message(connection: &Connection, row: &Row, converter: &mut Converter) -> Result<(), Fault> {
    converter.mark(row)?;
    match row.tag {
        "user" => {
            let Some(said) = row.parse::<Said>(converter) else { return Ok(()) };
            said.prompt(row, None, converter)?;
        }
        "assistant" => {
            let Some(message) = row.parse(converter) else { return Ok(()) };
            assistant(connection, row, message, converter)?;
        }
        "synthetic" | "skill" => synthetic(row, converter)?,
        "location-switched" => {
            let Some(Moved { location }) = row.parse(converter) else { return Ok(()) };
            converter.synthetic(row, format!("The session moved to {}.", location.directory))?;
        }
        "shell" => {
            let Some(message) = row.parse(converter) else { return Ok(()) };
            shell(row, message, converter)?;
        }
        "compaction" => {
            let Some(message) = row.parse(converter) else { return Ok(()) };
            compaction(row, message, converter)?;
        }
        // The last assistant message has already said how the run ended.
        "idle" => {}
        "system" => converter.skip("opencode's own system messages", row.id),
        _ => converter.skip("messages of an unknown type", row.id),
    }
    Ok(())
}

fn assistant(
    connection: &Connection,
    row: &Row,
    message: Assistant,
    converter: &mut Converter,
) -> Result<(), Fault> {
    let (start, end) = message.time.or(row.time);
    let origin = origin(&message.model.provider, &message.model.id);
    converter.spend(origin.len())?;
    converter.log.begin_step(origin, start);
    // Rows of `session_part` take the place of the content.
    let mut content = message.content;
    if has_table(connection, "session_part")? {
        PARTS.each(connection, [row.id], |row| {
            content.clear();
            let Some(stored) = row.parse(converter) else { return Ok(()) };
            Ok(part(&row, stored, converter)?)
        })?;
    }
    for inline in content {
        part(row, inline, converter)?;
    }
    let ending = ending(message.finish.as_deref(), message.error, message.time);
    converter.log.end_step(ending, message.tokens.into(), end);
    Ok(())
}

fn part(row: &Row, part: Part, converter: &mut Converter) -> Result<(), Error> {
    match part {
        Part::Text { text } => converter.text(row, text, Span::default()),
        Part::Reasoning { text, time } => converter.reasoning(row, text, time),
        Part::Tool { id, name, state, time } => converter.call(row, (id, name), *state, time),
        Part::Unknown => {
            converter.skip("parts of an unknown type", row.id);
            Ok(())
        }
    }
}

/// A run that fails before its first request has no assistant message to hold the error.
fn failed_run(row: &Row, converter: &mut Converter) -> Result<(), Error> {
    let Some(Idle { error: Some(error) }) = row.parse(converter) else { return Ok(()) };
    let failure = Failure::from(error);
    converter.spend(failure.message.len())?;
    converter.log.begin_step(origin("", ""), row.time);
    converter.log.end_step(Err(failure), Usage::default(), row.time);
    Ok(())
}

fn shell(row: &Row, message: Shell, converter: &mut Converter) -> Result<(), Error> {
    if message.status.as_deref() == Some("running") {
        converter.skip("shell commands of the user that had not ended", row.id);
        return Ok(());
    }
    let output = match message.output {
        Some(ShellOutput::Text(output) | ShellOutput::Page { output }) => output,
        None => String::new(),
    };
    let id_bytes = message.id.as_ref().map_or(0, String::len);
    converter.spend(id_bytes + message.command.len() + output.len())?;
    converter.shells.extend(message.id);
    converter.log.shell(message.command, &output, row.time);
    Ok(())
}

fn compaction(row: &Row, message: Compaction, converter: &mut Converter) -> Result<(), Error> {
    let Compaction { status, mut summary, recent, metadata, tokens } = message;
    if summary.trim().is_empty() || status.is_some_and(|status| status != "completed") {
        converter.skip("compactions that gave no summary", row.id);
        return Ok(());
    }
    let kept = metadata["keepID"].as_str().and_then(|id| converter.start_of(id));
    let recent = recent.as_deref().or(metadata["recent"].as_str()).unwrap_or_default();
    if kept.is_none() && !recent.is_empty() {
        summary += &format!("\n\nThe most recent messages:\n\n{recent}");
    }
    converter.spend(summary.len())?;
    let keep_from = kept.unwrap_or(converter.log.length());
    converter.log.summary(
        summary,
        keep_from,
        tokens.map(Usage::from).unwrap_or_default(),
        row.time,
    );
    Ok(())
}
