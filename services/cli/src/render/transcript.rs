//! All that a task was told, said and ran.

use std::collections::HashMap;

use serde_json::{Map, Value};
use withy_run::transcript::{Compaction, Entry, OutsideEvent, Reply, Stop, ToolCall};

use super::words;
use crate::terminal::{Page, Tone};

pub fn render(page: &mut Page, entries: &[Entry], check_output: Option<&str>) {
    let mut turn = 0;
    let mut tools = HashMap::new();
    for entry in entries {
        match entry {
            Entry::Brief { text } => section(page, "Brief", text),
            Entry::Opening { text } => section(page, "Sent back", text),
            Entry::Notice { text } => section(page, "Notice", text),
            Entry::Steer { text } => section(page, "From the user", text),
            Entry::Rollback { text } => section(page, "Rolled back", text),
            Entry::Reply(reply) => {
                turn += 1;
                tools = reply.calls().map(|call| (&call.id, call.resolved().name)).collect();
                render_reply(page, turn, reply);
            }
            Entry::Outside(event) => render_outside_event(page, event),
            Entry::Compaction(compaction) => render_compaction(page, compaction),
            Entry::Instructions { files } => {
                for file in files {
                    section(page, &format!("Instructions from {}", file.path), &file.text);
                }
            }
            Entry::Results { results, .. } | Entry::Reports { reports: results } => {
                for result in results {
                    render_result(
                        page,
                        tools.get(&result.call_id).map_or("tool", String::as_str),
                        &result.output,
                        result.is_error,
                    );
                }
            }
            Entry::Command { label, command, end, output } => {
                let mut letters = label.chars();
                let capital = letters.next().map(|first| first.to_ascii_uppercase());
                section(page, &capital.into_iter().chain(letters).collect::<String>(), "");
                page.lines(2, Tone::Accent, &format!("$ {command}"));
                body(page, 4, Tone::Plain, output);
                page.lines(2, Tone::Faint, end);
            }
        }
    }
    if let Some(output) = check_output {
        section(page, "Output of the failed check", output);
    }
}

fn render_outside_event(page: &mut Page, event: &OutsideEvent) {
    match event {
        OutsideEvent::Session { .. } | OutsideEvent::Planned { .. } => {}
        OutsideEvent::Printed { text } => body(page, 2, Tone::Faint, text),
        OutsideEvent::Said { text } => section(page, "Agent", text),
        OutsideEvent::Called { tool, input, output, is_error } => {
            page.gap();
            render_call(page, tool, input);
            render_result(page, tool, output, *is_error);
        }
    }
}

fn render_compaction(page: &mut Page, compaction: &Compaction) {
    let (title, text) = match compaction {
        Compaction::References { .. } => ("Old tool results were replaced by references", ""),
        Compaction::Summary { summary, .. } if !summary.items.is_empty() => {
            ("Old turns were compacted by the provider", "")
        }
        Compaction::Summary { summary, .. } => ("Old turns were summarised", summary.text.as_str()),
        Compaction::Merge { summary } => ("The summaries were merged", summary.text.as_str()),
        Compaction::Images => ("Images were left out, as the provider refused them", ""),
    };
    section(page, title, text);
}

fn section(page: &mut Page, title: &str, text: &str) {
    page.gap();
    page.line(Tone::Strong, title);
    body(page, 2, Tone::Plain, text);
}

fn body(page: &mut Page, indent: usize, tone: Tone, text: &str) {
    if !text.trim().is_empty() {
        page.lines(indent, tone, text);
    }
}

fn render_reply(page: &mut Page, turn: usize, reply: &Reply) {
    page.gap();
    page.put(Tone::Strong, &format!("Turn {turn}"));
    for (tokens, way) in [(reply.usage.input_tokens, "in"), (reply.usage.output_tokens, "out")] {
        if tokens > 0 {
            page.put(Tone::Faint, &format!(" · {} tokens {way}", words::tokens(tokens)));
        }
    }
    if !matches!(reply.stop, Stop::Done | Stop::ToolUse) {
        page.put(Tone::Warning, &format!(" · stopped: {}", reply.stop.as_str()));
    }
    page.end();
    body(page, 2, Tone::Plain, &reply.text());
    for call in reply.calls() {
        let ToolCall { name, arguments, .. } = call.resolved();
        render_call(page, &name, &arguments);
    }
}

fn render_call(page: &mut Page, tool: &str, input: &str) {
    page.line(Tone::Accent, &format!("  → {tool}"));
    let Ok(arguments) = serde_json::from_str::<Map<String, Value>>(input) else {
        return body(page, 6, Tone::Plain, input);
    };
    for (name, value) in arguments {
        page.put(Tone::Faint, &format!("      {name}:"));
        match value {
            Value::String(text) if text.contains('\n') => {
                page.end();
                page.lines(8, Tone::Plain, &text);
            }
            Value::String(text) if !text.is_empty() => page.line(Tone::Plain, &format!(" {text}")),
            value => page.line(Tone::Plain, &format!(" {value}")),
        }
    }
}

fn render_result(page: &mut Page, tool: &str, output: &str, is_error: bool) {
    if is_error {
        page.line(Tone::Bad, &format!("  ← {tool} failed"));
    } else {
        page.line(Tone::Good, &format!("  ← {tool}"));
    }
    body(page, 6, Tone::Plain, output);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_entry_is_shown_in_full() {
        let call = |id, name, arguments| json!({"type": "call", "id": id, "name": name, "arguments": arguments});
        let entries: Vec<Entry> = serde_json::from_value(json!([
            {"kind": "brief", "text": "Add a route.\n\nKeep it small."},
            {"kind": "reply", "stop": "max_tokens", "usage": {"input_tokens": 1200, "output_tokens": 50}, "blocks": [
                {"type": "text", "text": "Writing\u{1b}[2J it."},
                call("1", "Write", r#"{"file_path": "a.txt", "content": "one\ntwo\n", "force": true}"#),
                call("2", "Bash", r#"{"command": "make te"#),
            ]},
            {"kind": "results", "results": [
                {"call_id": "1", "output": "Wrote a.txt.", "is_error": false},
                {"call_id": "2", "output": "The arguments are not JSON.", "is_error": true},
            ]},
            {"kind": "notice", "text": "Call Finish."},
            {"kind": "command", "label": "command", "command": "make", "end": "exited with code 2", "output": "no rule\n"},
        ]))
        .unwrap();
        let text = Page::sample(80, |page| render(page, &entries, Some("1 test failed\n")));
        insta::assert_snapshot!(text, @r#"
        Brief
          Add a route.

          Keep it small.

        Turn 1 · 1.2k tokens in · 50 tokens out · stopped: max_tokens
          Writing it.
          → Write
              file_path: a.txt
              content:
                one
                two
              force: true
          → Bash
              {"command": "make te
          ← Write
              Wrote a.txt.
          ← Bash failed
              The arguments are not JSON.

        Notice
          Call Finish.

        Command
          $ make
            no rule
          exited with code 2

        Output of the failed check
          1 test failed
        "#);
    }
}
