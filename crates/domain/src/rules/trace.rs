//! Which trace a session's work belongs to. A prompt stores it, so it outlasts crashes and waits.

use crate::State;

/// Whether `text` is a `traceparent` of W3C Trace Context, version 00.
pub fn is_traceparent(text: &str) -> bool {
    let is_hex = |field: &str, digits: usize| {
        field.len() == digits && field.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, digits| is_hex(field, digits) && field.bytes().any(|it| it != b'0');
    match Vec::from_iter(text.splitn(4, '-'))[..] {
        ["00", trace, span, flags] => is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2),
        _ => false,
    }
}

impl State {
    /// The `traceparent` of the prompt that it works for, or will next.
    pub fn traceparent(&self) -> Option<&str> {
        let next = || self.inbox.iter().find(|input| input.wake_pending);
        self.turn.inputs.first().or_else(next)?.prompt.traceparent.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_header_with_real_ids_is_taken() {
        let good = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
        assert!(is_traceparent(good));
        let no_span = good.replace("b7ad6b7169203331", &"0".repeat(16));
        for bad in ["", &good[1..], &good.to_uppercase(), &format!("{good}-x"), &no_span] {
            assert!(!is_traceparent(bad), "{bad}");
        }
    }
}
