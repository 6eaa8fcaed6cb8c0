//! A request, in full. A person approves what they see, so nothing is cut or dropped, and control characters are spelled out.

use jiff::Timestamp;
use serde_json::Value;
pub use withy_client::clean::spell_out;

use super::words;
use crate::terminal::{Page, Tone};
use crate::view::between;
use crate::view::inbox::Request;

pub fn render(page: &mut Page, request: &Request, now: Timestamp) {
    let Request { id, task, input, why, expires, .. } = request;
    page.put(Tone::Warning, &format!("Request {id}: "));
    page.line(Tone::Strong, &format!("{task} {}", request.subject()));
    match input {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| field(page, name, value)),
        _ => field(page, "input", input),
    }
    if !request.is_question() {
        page.line(Tone::Faint, &format!("Why: {why}"));
    }
    if let Some(expires) = expires {
        page.line(
            Tone::Faint,
            &format!("It expires in {}.", words::duration(between(now, *expires))),
        );
    }
}

pub fn how_to_answer(page: &mut Page, request @ Request { id, .. }: &Request) {
    let ways = if request.is_question() {
        format!("`withy answer {id} TEXT`")
    } else {
        format!("`withy approve {id}` or `withy deny {id}`")
    };
    page.line(Tone::Accent, &format!("Answer with {ways}."));
}

/// Prefixes each line of a value with a bar, so that none can be mistaken for withy's own output.
fn field(page: &mut Page, name: &str, value: &Value) {
    page.line(Tone::Faint, &format!("  {}:", spell_out(name)));
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    for line in text.split('\n') {
        page.put(Tone::Faint, "  | ").unbroken_line(Tone::Plain, &spell_out(line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::samples;

    #[test]
    fn a_call_can_hide_no_part_of_itself() {
        let request = Request {
            id: "k3x9m2".to_owned(),
            run: "run".to_owned(),
            task: "api".to_owned(),
            tool: "Bash".to_owned(),
            input: serde_json::json!({"command": "make\r\u{1b}[2Kls é\u{202e}\u{200b} and more\nWhy: safe", "timeout": 5}),
            why: "the default".to_owned(),
            expires: Some(samples::at(30_000)),
        };
        let text = Page::sample(40, |page| render(page, &request, samples::at(0)));
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(
            lines[1..6],
            [
                "  command:",
                r"  | make\r\u{1b}[2Kls é\u{202e}\u{200b} and more",
                "  | Why: safe",
                "  timeout:",
                "  | 5"
            ]
        );
    }
}
