//! One page of numbered lines, from text of any size.

use std::io::{self, BufRead, Read};

use abide_schema::ToolOutput;

use super::{BOM, has_cr_line_ends};

/// The lines of a page. The rest of the inline limit is room for its notes.
const PAGE_BYTES: usize = ToolOutput::INLINE_BYTES - 512;
/// Enough to see that a line overflows a page, and to finish the character where it does.
const LINE_BYTES: u64 = PAGE_BYTES as u64 + 8;

/// Where a page starts. Both count from 1, and the column counts bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position {
    pub(super) line: u64,
    pub(super) column: u64,
}

/// At most `limit` lines from `start`, followed by the arguments that fetch the next page.
pub(super) fn page(mut text: impl BufRead, start: Position, limit: u64) -> io::Result<String> {
    if text.fill_buf()?.starts_with(BOM.as_bytes()) {
        text.consume(BOM.len());
    }
    if text.fill_buf()?.is_empty() {
        return Ok("[empty file]".into());
    }
    let end = if has_cr_line_ends(text.fill_buf()?) { b'\r' } else { b'\n' };
    seek(&mut text, start, end)?;

    let mut page = String::new();
    let mut lossy = false;
    let mut at = start;
    let mut raw = Vec::new();
    let next = loop {
        raw.clear();
        if text.by_ref().take(LINE_BYTES).read_until(end, &mut raw)? == 0 {
            break None;
        }
        if at.line - start.line == limit {
            break Some(at);
        }
        let line = raw.strip_suffix(b"\r\n").or(raw.strip_suffix(&[end])).unwrap_or(&raw);
        let number = format!("{}\t", at.line);
        let room = PAGE_BYTES.saturating_sub(page.len() + number.len());
        let fitting = fitting_bytes(line, room);
        // Only a line that no page can hold is split.
        if (fitting < line.len() || room == 0) && !page.is_empty() {
            break Some(at);
        }
        lossy |= str::from_utf8(&line[..fitting]).is_err();
        page.extend([&number, &*String::from_utf8_lossy(&line[..fitting]), "\n"]);
        if fitting < line.len() {
            break Some(Position { column: at.column + fitting as u64, ..at });
        }
        at = Position { line: at.line + 1, column: 1 };
    };

    if lossy {
        page.push_str("[not valid UTF-8: \u{fffd} stands for the bytes that are not]\n");
    }
    page.extend(next.map(|next| match next {
        Position { line, column: 1 } => format!("[more: read again with offset={line}]\n"),
        Position { line, column } => {
            format!("[the line goes on: read again with offset={line} column={column}]\n")
        }
    }));
    Ok(page)
}

fn seek(text: &mut impl BufRead, to: Position, line_end: u8) -> io::Result<()> {
    for line in 1..to.line {
        text.skip_until(line_end)?;
        if text.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!("it ends at line {line}. Lower `offset`.")));
        }
    }
    let mut ahead = to.column - 1;
    while ahead > 0 {
        let buffer = text.fill_buf()?;
        let length = buffer.len().min(ahead.try_into().unwrap_or(usize::MAX));
        if length == 0 || buffer[..length].contains(&line_end) {
            return Err(io::Error::other("that line is shorter than `column`. Lower it."));
        }
        text.consume(length);
        ahead -= length as u64;
    }
    Ok(())
}

/// How many bytes of `line` take at most `room` once decoded, in whole characters.
fn fitting_bytes(line: &[u8], mut room: usize) -> usize {
    let mut taken = 0;
    for chunk in line.utf8_chunks() {
        let valid = chunk.valid().floor_char_boundary(room);
        taken += valid;
        room -= valid;
        let replacement = char::REPLACEMENT_CHARACTER.len_utf8();
        if valid < chunk.valid().len() || room < replacement {
            break;
        }
        taken += chunk.invalid().len();
        room -= replacement;
    }
    taken
}
