//! The older layout: a row of `message` for each message, and a row of `part` for each part.

use abide_schema::{Seq, Timestamp};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    convert::Converter,
    error::Fault,
    files::File,
    rows::{Row, Select},
    shapes::{Problem, Span, Tokens, ToolState, ending, origin},
};

const MESSAGES: Select = Select {
    json: "data",
    tag: "''",
    from: "message WHERE session_id = ? ORDER BY time_created, id",
};
const PARTS: Select =
    Select { json: "data", tag: "''", from: "part WHERE message_id = ? ORDER BY id" };

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    time: Span,
    #[serde(default, rename = "providerID")]
    provider: String,
    #[serde(default, rename = "modelID")]
    model: String,
    /// `true` on the answer to a compaction. On a user's message it is an object of diffs.
    summary: Option<Box<RawValue>>,
    finish: Option<String>,
    error: Option<Problem>,
    #[serde(default)]
    tokens: Tokens,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Part {
    Text {
        text: String,
        #[serde(default)]
        synthetic: bool,
        #[serde(default)]
        ignored: bool,
        #[serde(default)]
        time: Span,
    },
    Reasoning {
        text: String,
        #[serde(default)]
        time: Span,
    },
    Tool {
        #[serde(rename = "callID")]
        id: String,
        tool: String,
        state: Box<ToolState>,
    },
    File(File),
    Subtask {
        prompt: String,
    },
    Compaction {
        tail_start_id: Option<String>,
    },
    StepStart,
    StepFinish {
        reason: Option<String>,
        #[serde(default)]
        tokens: Tokens,
    },
    /// The mention of an agent, which the prompt's text has too.
    Agent,
    #[serde(alias = "patch")]
    Snapshot,
    Retry,
    #[serde(other)]
    Unknown,
}

impl Part {
    /// Notes a part that has no place where it stands, unless it says nothing.
    fn pass(&self, row: &Row, converter: &mut Converter) {
        let what = match self {
            Self::StepStart | Self::StepFinish { .. } | Self::Agent => return,
            Self::Snapshot => "file snapshots",
            Self::Retry => "notes of retries",
            Self::Text { .. } => "texts that opencode kept from the model",
            Self::Unknown => "parts of an unknown type",
            _ => "parts that their message cannot hold here",
        };
        converter.skip(what, row.id);
    }
}

/// Returns when this layout's history of the session was last written, if it has any.
///
/// The turns that begin after `until` are left out.
pub(crate) fn read(
    connection: &Connection,
    session: &str,
    until: Option<Timestamp>,
    converter: &mut Converter,
) -> Result<Option<Timestamp>, Fault> {
    let mut reader = Reader { connection, converter, keep_from: None };
    let mut last = None;
    let mut is_past = false;
    MESSAGES.each(connection, [session], |row| {
        let Some(message) = row.parse::<Message>(reader.converter) else { return Ok(()) };
        is_past |= message.role == "user" && until.is_some_and(|until| row.time > until);
        if is_past {
            reader.converter.skip("messages that opencode 2 undid or never copied", row.id);
            return Ok(());
        }
        reader.converter.spend(message.provider.len() + message.model.len())?;
        reader.converter.mark(&row)?;
        let is_summary = message.summary.as_ref().is_some_and(|summary| summary.get() == "true");
        last = last.max(Some(row.time)).max(Some(message.time.or(row.time).1));
        match message.role.as_str() {
            "user" => reader.user(&row)?,
            "assistant" if is_summary => reader.summary(&row, message)?,
            "assistant" => last = last.max(Some(reader.assistant(&row, message)?)),
            _ => reader.converter.skip("messages of an unknown type", row.id),
        }
        Ok(())
    })?;
    Ok(last)
}

struct Reader<'a, 'db> {
    connection: &'a Connection,
    converter: &'a mut Converter<'db>,
    /// The first message that the compaction under way keeps whole.
    keep_from: Option<Seq>,
}

impl Reader<'_, '_> {
    fn parts(
        &mut self,
        message: &Row,
        mut visit: impl FnMut(&Row, Part, &mut Converter) -> Result<(), crate::Error>,
    ) -> Result<(), Fault> {
        PARTS.each(self.connection, [message.id], |row| match row.parse(self.converter) {
            Some(part) => Ok(visit(&row, part, self.converter)?),
            None => Ok(()),
        })
    }

    fn user(&mut self, message: &Row) -> Result<(), Fault> {
        let mut texts = Vec::new();
        let mut files = Vec::new();
        let mut typed = false;
        let mut tail = None;
        self.parts(message, |row, part, converter| {
            match part {
                Part::Text { text, synthetic, ignored: false, .. } => {
                    typed |= !synthetic;
                    texts.push(text);
                }
                Part::Subtask { prompt } => {
                    typed = true;
                    texts.push(prompt);
                }
                // opencode has already put what these hold into text parts.
                Part::File(file) if file.is_text() => {}
                Part::File(file) => files.push(file),
                Part::Compaction { tail_start_id } => tail = tail_start_id,
                other => other.pass(row, converter),
            }
            Ok(())
        })?;
        self.keep_from = tail.and_then(|id| self.converter.start_of(&id));
        let text = texts.join("\n\n");
        if typed || !files.is_empty() {
            self.converter.prompt(message, text, &files, None)?;
        } else if !text.is_empty() {
            self.converter.synthetic(message, text)?;
        }
        Ok(())
    }

    /// Returns when it ended. An old message can hold several steps.
    fn assistant(&mut self, row: &Row, message: Message) -> Result<Timestamp, Fault> {
        let origin = origin(&message.provider, &message.model);
        let (start, mut end) = message.time.or(row.time);
        let mut finished: Option<(Option<String>, Tokens, Timestamp)> = None;
        self.converter.log.begin_step(origin.clone(), start);
        self.parts(row, |row, part, converter| {
            end = end.max(row.time);
            match part {
                Part::Text { text, time, .. } => converter.text(row, text, time)?,
                Part::Reasoning { text, time } => converter.reasoning(row, text, time)?,
                Part::Tool { id, tool, state } => {
                    let time = state.time;
                    converter.call(row, (id, tool), *state, time)?;
                }
                Part::StepFinish { reason, tokens } => finished = Some((reason, tokens, row.time)),
                Part::StepStart => {
                    if let Some((reason, tokens, time)) = finished.take() {
                        let ending = ending(reason.as_deref().or(Some("")), None, message.time);
                        converter.spend(origin.len())?;
                        converter.log.end_step(ending, tokens.into(), time);
                        converter.log.begin_step(origin.clone(), row.time);
                    }
                }
                other => other.pass(row, converter),
            }
            Ok(())
        })?;
        let (reason, tokens, _) = finished.unwrap_or((None, message.tokens, end));
        let ending = ending(message.finish.or(reason).as_deref(), message.error, message.time);
        self.converter.log.end_step(ending, tokens.into(), end);
        Ok(end)
    }

    fn summary(&mut self, row: &Row, message: Message) -> Result<(), Fault> {
        let mut summary = String::new();
        self.parts(row, |row, part, converter| {
            match part {
                Part::Text { text, .. } => {
                    converter.spend(text.len())?;
                    summary += &text;
                }
                other => other.pass(row, converter),
            }
            Ok(())
        })?;
        let is_whole = ending(message.finish.as_deref(), message.error, message.time).is_ok();
        if is_whole && !summary.trim().is_empty() {
            let log = &mut self.converter.log;
            let keep_from = self.keep_from.take().unwrap_or(log.length());
            log.summary(summary, keep_from, message.tokens.into(), message.time.or(row.time).1);
        } else {
            self.converter.skip("compactions that gave no summary", row.id);
        }
        Ok(())
    }
}
