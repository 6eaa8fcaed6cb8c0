//! Splits server-sent events out of bytes that arrive in any pieces.
//!
//! This is not `eventsource-stream`, which panics on a byte order mark and needs an async stream to read from.

/// An event's name, which may be empty, and its data lines joined.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Event {
    pub name: String,
    pub data: String,
}

#[derive(Default)]
pub(super) struct Splitter {
    /// Stays bytes until it is whole, since a piece may end inside a character.
    line: Vec<u8>,
    after_return: bool,
    event: Event,
}

impl Splitter {
    /// The events that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for &byte in bytes {
            match byte {
                b'\n' if self.after_return => {}
                b'\n' | b'\r' => events.extend(self.end_line()),
                _ => self.line.push(byte),
            }
            self.after_return = byte == b'\r';
        }
        events
    }

    /// How many bytes wait for the end of their event.
    pub fn held(&self) -> usize {
        self.line.len() + self.event.data.len()
    }

    /// The last event of a server that closes without the final blank line.
    pub fn finish(&mut self) -> Option<Event> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            let mut event = std::mem::take(&mut self.event);
            return event.data.pop().map(|_newline| event);
        }
        let line = String::from_utf8_lossy(&line);
        let (field, value) = line.trim_start_matches('\u{feff}').split_once(':')?;
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "event" => value.clone_into(&mut self.event.name),
            "data" => self.event.data.extend([value, "\n"]),
            _ => {}
        }
        None
    }
}

/// Whether `text` looks like the start of a stream, however little of it there is.
pub(super) fn could_begin_with(text: &str) -> bool {
    [":", "data:", "event:", "id:", "retry:"]
        .iter()
        .any(|field| text.starts_with(field) || field.starts_with(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_comment_and_split_gives_the_same_events() {
        let event = |name: &str, data: &str| Event { name: name.into(), data: data.into() };
        for ending in ["\n", "\r\n", "\r"] {
            let text = "\u{feff}event: a\ndata: é\n: note\ndata:🌿\nid: 1\n\n: alone\n\ndata: last"
                .replace('\n', ending);
            for size in 1..text.len() {
                let mut splitter = Splitter::default();
                let mut events: Vec<_> =
                    text.as_bytes().chunks(size).flat_map(|piece| splitter.feed(piece)).collect();
                events.extend(splitter.finish());
                assert_eq!(events, [event("a", "é\n🌿"), event("", "last")]);
            }
        }
    }
}
