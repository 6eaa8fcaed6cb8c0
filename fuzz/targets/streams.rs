//! A response reads the same, and costs the same, wherever its body is cut.
#![no_main]

use libfuzzer_sys::fuzz_target;
use withy_model::{Cause, Format, Meter};
use withy_run::Usage;
use withy_run::transcript::Reply;

fuzz_target!(|body: &[u8]| check(body));

fn check(body: &[u8]) {
    let whole = body.len().max(1);
    for format in [Format::Anthropic, Format::Responses, Format::Chat] {
        let (reply, bill) = (read(format, body, whole), meter(format, body, whole));
        for size in [1, 2 + body.len() % 61] {
            assert_eq!(read(format, body, size), reply, "{format:?}, in pieces of {size}");
            assert_eq!(meter(format, body, size), bill, "{format:?}, in pieces of {size}");
        }
    }
}

fn read(format: Format, body: &[u8], size: usize) -> Result<Reply, (Cause, String)> {
    withy_model::fuzz::read(format, body.chunks(size)).map_err(|fault| (fault.cause, fault.text))
}

fn meter(format: Format, body: &[u8], size: usize) -> (bool, bool, Usage) {
    let mut meter = Meter::new(format);
    body.chunks(size).for_each(|piece| meter.feed(piece));
    (meter.is_done(), meter.is_overloaded(), meter.finish(1))
}
