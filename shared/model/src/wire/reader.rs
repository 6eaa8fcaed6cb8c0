//! Reads the body of a successful response, piece by piece, into a reply.

use serde_json::Value;
use withy_run::transcript::Reply;

use super::sse::{self, Event, Splitter};
use super::{Fault, Format, anthropic, chat, responses};
use crate::Cause;
use crate::reply::tidied;

/// The longest reply that any model gives, sent one token to an event, is well under this.
const MAX_BODY: usize = 64 << 20;
/// A reply is stored and sent again on every turn, and providers refuse a request of 32 MB.
const MAX_REPLY: usize = 16 << 20;

/// Builds a reply from one API's events.
pub(super) trait Assembler: Send {
    fn event(&mut self, event: &Value) -> Result<(), Fault>;
    /// Takes the answer of a server that ignored `stream`. Returns false if `body` is not such an answer.
    fn whole(&mut self, body: &Value) -> Result<bool, Fault>;
    /// Whether the API's last event has come.
    fn is_done(&self) -> bool;
    fn finish(self: Box<Self>) -> Result<Reply, Fault>;
}

pub(crate) struct Reader {
    format: Format,
    assembler: Box<dyn Assembler>,
    splitter: Splitter,
    /// The body so far, until an event shows that it is a stream. Content types are too often wrong to go by.
    unframed: Option<Vec<u8>>,
    size: usize,
    saw_done: bool,
}

impl Reader {
    pub(crate) fn new(format: Format) -> Reader {
        let assembler: Box<dyn Assembler> = match format {
            Format::Anthropic => Box::<anthropic::Stream>::default(),
            Format::Responses => Box::<responses::Stream>::default(),
            Format::Chat => Box::<chat::Stream>::default(),
        };
        Reader {
            format,
            assembler,
            splitter: Splitter::default(),
            unframed: Some(vec![]),
            size: 0,
            saw_done: false,
        }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.size += bytes.len();
        if self.size > MAX_BODY {
            return Err(too_large(MAX_BODY));
        }
        if let Some(body) = &mut self.unframed {
            body.extend_from_slice(bytes);
        }
        self.splitter.feed(bytes).iter().try_for_each(|event| self.event(event))
    }

    /// Whether the stream has said that it is over, so that there is no need to wait for it to close.
    pub(crate) fn is_done(&self) -> bool {
        self.saw_done || self.assembler.is_done()
    }

    /// The reply, if all of it has come.
    pub(crate) fn finish(mut self) -> Result<Reply, Fault> {
        if let Some(event) = self.splitter.finish() {
            // Half an event is lost, and the assembler knows whether the reply can do without it.
            let is_torn =
                serde_json::from_str::<Value>(&event.data).is_err() && event.name != "error";
            if is_torn {
                self.unframed = None;
            } else {
                self.event(&event)?;
            }
        }
        if let Some(body) = self.unframed.take() {
            self.whole(&String::from_utf8_lossy(&body))?;
        }
        let reply = tidied(Reply { format: Some(self.format), ..self.assembler.finish()? });
        if serde_json::to_vec(&reply).is_ok_and(|stored| stored.len() > MAX_REPLY) {
            return Err(too_large(MAX_REPLY));
        }
        Ok(reply)
    }

    fn event(&mut self, event: &Event) -> Result<(), Fault> {
        self.unframed = None;
        if self.is_done() {
            return Ok(());
        }
        let data = event.data.trim();
        match serde_json::from_str::<Value>(data) {
            Ok(value) if event.name == "error" || is_error(&value) => Err(Fault::in_reply(&value)),
            Ok(value) => self.assembler.event(&value),
            Err(_) if event.name == "error" => Err(Fault::in_reply(&data.into())),
            // Fail rather than skip: skipping could silently lose a piece of a call's arguments.
            Err(_) if data.starts_with('{') => {
                Err(Fault::passing("an event of the reply is not valid JSON"))
            }
            Err(_) => {
                self.saw_done = data == "[DONE]";
                Ok(())
            }
        }
    }

    fn whole(&mut self, body: &str) -> Result<(), Fault> {
        let body = body.trim_start_matches('\u{feff}').trim();
        let is_reply = match serde_json::from_str::<Value>(body) {
            Ok(value) if is_error(&value) => return Err(Fault::in_reply(&value)),
            Ok(value) => self.assembler.whole(&value)?,
            // JSON that is empty or cut short, and a stream that never got to its data, are early ends.
            Err(error) => error.is_eof() || sse::could_begin_with(body),
        };
        if is_reply { Ok(()) } else { Err(Fault::not_a_reply(body)) }
    }
}

fn is_error(value: &Value) -> bool {
    let error = &value["error"];
    error.as_object().is_some_and(|fields| !fields.is_empty())
        || super::text_of(error).is_some()
        || value["type"] == "error"
        || value["object"] == "error"
}

fn too_large(limit: usize) -> Fault {
    Fault::new(Cause::BadReply, format!("the reply is larger than {} MiB", limit >> 20))
}
