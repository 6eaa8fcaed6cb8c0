//! Makes a script fail when any of its lines or pipes fails, without letting that turn a failure into a pass.

use std::ops::Range;

use tree_sitter::Node;

use super::parse::parse;

/// Put on the script's first line, so that the shell's line numbers stay correct.
const OPTIONS: &str = "set -eo pipefail; ";

const REFUSAL: &str = "echo 'withy cannot tell where this `! a | b` ends, and with pipefail it could pass when it \
                       should fail: move it into a script of its own' >&2; exit 2";

const COMPOUND: [&str; 6] = ["{", "case", "for", "if", "until", "while"];

const SEARCHES: [&str; 4] = ["grep", "egrep", "fgrep", "rg"];

/// Text to insert at a byte offset.
type Edit = (usize, &'static str);

/// The script with `-e` and `pipefail`, as GitHub Actions runs it.
///
/// With `pipefail`, a pipe also fails when an early command does, as when `grep -q` closes it. `! a | b` and `if a | grep -q x`
/// would then miss what they are meant to catch, so they run without `pipefail`. `-e` ignores a line that begins with `!`, so
/// such a line gets an explicit `|| exit`.
pub fn strict(script: &str) -> String {
    let mut text = script.to_owned();
    if script.contains('!') || SEARCHES.iter().any(|name| script.contains(name)) {
        let Some(mut edits) = edits(script) else { return REFUSAL.to_owned() };
        edits.sort_by_key(|(at, _)| *at);
        edits.into_iter().rev().for_each(|(at, words)| text.insert_str(at, words));
    }
    format!("{OPTIONS}{text}")
}

/// The insertions that `strict` needs. `None` if the end of a negated pipe can't be determined.
fn edits(script: &str) -> Option<Vec<Edit>> {
    let is_risky = |text: &str| text.lines().any(|it| it.contains("! ") && it.contains(" | "));
    let Some(tree) = parse(script) else { return (!is_risky(script)).then(Vec::new) };
    let mut edits = Vec::new();
    let mut unvisited = vec![tree.root_node()];
    while let Some(node) = unvisited.pop() {
        unvisited.extend(node.children(&mut node.walk()));
        match node.kind() {
            "negated_command" => edits.extend(negation(node, script)?),
            "pipeline" if is_search_for_faults(node, script) => {
                edits.extend(lenient(node.byte_range()))
            }
            "ERROR" if is_risky(script.get(node.byte_range())?) => return None,
            _ => {}
        }
    }
    Some(edits)
}

fn negation(negated: Node<'_>, script: &str) -> Option<Vec<Edit>> {
    let whole = extent(negated);
    let span = negated.start_byte() + "!".len()..whole.end_byte();
    if is_in_condition(whole) {
        let is_search =
            !whole.has_error() && has(whole, "pipeline") && ends_in_search(whole, script);
        return Some(is_search.then(|| lenient(span)).into_iter().flatten().collect());
    }
    // The grammar takes the first word of such a command for a program.
    let rest = script.get(span.start..)?;
    if rest.split_whitespace().next().is_some_and(|word| COMPOUND.contains(&word)) {
        return (!rest.contains('|')).then(Vec::new);
    }
    if whole.has_error() || has(whole, "heredoc_redirect") {
        return (!script.get(span)?.lines().next()?.contains('|')).then(Vec::new);
    }
    let is_line = whole.start_byte() == negated.start_byte()
        && whole.parent().is_some_and(|it| it.kind() == "program")
        && whole.next_sibling().is_none_or(|next| next.kind() != "&");
    let around = has(whole, "pipeline").then(|| lenient(span)).into_iter().flatten();
    Some(around.chain(is_line.then_some((whole.end_byte(), " || exit"))).collect())
}

fn lenient(span: Range<usize>) -> [Edit; 2] {
    [(span.start, " (set +o pipefail; "), (span.end, ")")]
}

/// The whole statement that a `!` applies to. The grammar gives `!` only the first command, and attaches a pipe or a redirection
/// to whatever list that command ends.
fn extent(negated: Node<'_>) -> Node<'_> {
    let mut whole = negated;
    let mut node = negated;
    while let Some(parent) = node.parent() {
        match parent.kind() {
            "pipeline" | "redirected_statement" if parent.child(0) == Some(node) => whole = parent,
            "list" if parent.end_byte() == node.end_byte() => {}
            _ => break,
        }
        node = parent;
    }
    whole
}

/// Whether `node` is an `if` or loop condition. There `pipefail` may be needed, as in `if ! a | tee log; then exit 1; fi`.
fn is_in_condition(node: Node<'_>) -> bool {
    let mut outer = node;
    while let Some(list) =
        outer.parent().filter(|it| matches!(it.kind(), "list" | "redirected_statement"))
    {
        outer = list;
    }
    let before = outer.prev_sibling().map(|it| it.kind());
    matches!(before, Some("if" | "elif" | "while" | "until"))
}

/// Whether a pipe ends in a search, and the script may go on to fail if that finds something.
fn is_search_for_faults(pipeline: Node<'_>, script: &str) -> bool {
    let line = script.get(extent(pipeline).end_byte()..).and_then(|rest| rest.lines().next());
    let then = line.unwrap_or_default().trim_start().strip_prefix("&&").unwrap_or_default();
    let then = then.split("||").next().unwrap_or_default();
    let exits = then.split("exit ").skip(1).any(|code| !code.starts_with('0'));
    let fails = exits || then.contains("false") || then.trim_end().ends_with(['{', '(']);
    ends_in_search(pipeline, script)
        && !pipeline.has_error()
        && !["negated_command", "list", "heredoc_redirect"].iter().any(|kind| has(pipeline, kind))
        && (fails || is_in_condition(pipeline))
}

fn ends_in_search(mut node: Node<'_>, script: &str) -> bool {
    loop {
        let inner = match node.kind() {
            "command" => break,
            "redirected_statement" => node.child_by_field_name("body"),
            _ => node.named_children(&mut node.walk()).last(),
        };
        let Some(inner) = inner else { return false };
        node = inner;
    }
    let name = node.child_by_field_name("name").and_then(|name| script.get(name.byte_range()));
    name.and_then(|name| name.rsplit('/').next()).is_some_and(|name| SEARCHES.contains(&name))
}

fn has(node: Node<'_>, kind: &str) -> bool {
    let mut unvisited = vec![node];
    while let Some(node) = unvisited.pop() {
        if node.kind() == kind {
            return true;
        }
        unvisited.extend(node.children(&mut node.walk()));
    }
    false
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::strict;

    #[test]
    fn any_failing_line_or_pipe_fails_and_no_red_script_turns_green() {
        let red = [
            "false\necho done",
            "false | cat",
            "false 2>&1 | tail -5 && echo ok",
            "! yes | grep -q y",
            "! (echo bad; false) | grep bad",
            "true && ! yes 2>&1 | grep -q y",
            "! yes | cat | grep -q y > /dev/null && echo clean",
            "! yes 2>/dev/null | grep -m1 y 2>&1 >/dev/null # found\necho done",
            "! { yes | grep -q y; }",
            "! yes |\n  grep -q y",
            "f() { ! yes | grep -q y; }; f",
            "(cd / && ! yes | grep -q -e 語 -e y)",
            "! true\necho done",
            "! cat <<E | grep -q y\ny\nE",
            "if yes | grep -q y; then exit 1; fi",
            "yes | grep -q y && exit 1; true",
            "if yes | grep -q y 2>/dev/null; then exit 1; fi",
            "if (echo y; false) | LC_ALL=C grep y > /dev/null; then exit 1; fi",
            "if ! yes | grep -q y; then echo clean; else exit 1; fi",
            "yes | grep -q y >/dev/null && echo found && exit 1; echo clean",
            "(echo a; false) | grep -v b && { echo ok; }",
            "if ! false | cat; then exit 1; fi",
            "! echo a | grep -q b; false | cat",
        ];
        let green = [
            "! echo a | grep -q b",
            "! echo a | grep -q b && echo clean\n! false; ! false\n",
            "! false & wait",
            "! { false; }",
            "! true || echo fine",
            "if ! true; then exit 1; fi; test ! -e /nothing | cat",
            "if echo a | grep -q b; then exit 1; fi",
            "echo '! a | b' | grep -q a",
            "cat <<E\n! a | b\nE",
            "! false <<E\na\nE",
        ];
        for (scripts, passes) in [(&red[..], false), (&green, true)] {
            for script in scripts {
                let output = Command::new("bash").args(["-c", &strict(script)]).output().unwrap();
                assert_eq!(output.status.success(), passes, "{}: {output:?}", strict(script));
                assert!(!String::from_utf8_lossy(&output.stderr).contains("syntax"), "{script}");
            }
        }
    }
}
