//! The transcript.

use abide_runner::{Assistant, CallState, Message, MessageBody, Part};

use super::{call, count};
use crate::terminal::{Safe, style};

/// A heading with the message's number, and then its content.
pub(crate) fn describe(message: &Message) -> Vec<Safe> {
    let faint = |text: &str| vec![Safe::styled(style::FAINT, text.trim_end())];
    let (speaker, content) = match &message.body {
        MessageBody::User { prompt, .. } => {
            let mut lines = vec![prompt.text.trim_end().into()];
            if !prompt.images.is_empty() {
                lines.extend(faint(&format!("[{}]", count(prompt.images.len(), "image"))));
            }
            lines.extend(prompt.pdfs.iter().flat_map(|pdf| faint(&format!("[{}]", pdf.name))));
            ("user", lines)
        }
        MessageBody::Assistant(step) => ("assistant", assistant(step)),
        MessageBody::Synthetic { text } => ("runtime", faint(text)),
        MessageBody::System { text } => ("context", vec![call::output(text)]),
        MessageBody::Shell { command, output, .. } => {
            ("shell", vec![format!("$ {command}").into(), call::output(output)])
        }
        MessageBody::Summary { text } => ("summary", faint(text)),
        _ => ("other", Vec::new()),
    };
    let facts = match &message.body {
        MessageBody::Assistant(step) if step.usage.total() > 0 => {
            format!("  {}, {}", step.origin, super::tokens(&step.usage))
        }
        _ => String::new(),
    };
    let heading = Safe::styled(style::STRONG, speaker)
        .with(style::FAINT, format!(" #{}{facts}", message.seq));
    [heading].into_iter().chain(content).filter(|line| !line.as_str().is_empty()).collect()
}

fn assistant(step: &Assistant) -> Vec<Safe> {
    let mut lines = Vec::new();
    for part in &step.parts {
        match part {
            Part::Text { text, .. } => lines.push(text.trim_end().into()),
            Part::Call(made) => {
                lines.push(call::started(&made.name, &call::parse(&made.arguments)));
                lines.push(match &made.state {
                    CallState::Completed { output } => call::output(&output.text),
                    CallState::Failed { error } => call::failure(error),
                    CallState::Running => call::output("(started)"),
                    CallState::Suspended { on } => call::output(&super::wait(on)),
                    _ => call::output("(not started)"),
                });
            }
            _ => {}
        }
    }
    lines.extend(step.error.iter().map(|error| Safe::styled(style::BAD, format!("[{error}]"))));
    lines
}
