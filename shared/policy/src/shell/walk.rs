//! Goes through a syntax tree in the order of the text, and into the scripts that its commands run.

use std::collections::{HashMap, HashSet};

use tree_sitter::Node;

use super::files::{self, Folder};
use super::parse::{parse, substitutions};
use super::part::{Part, is_harmless_variable};
use super::variables::Variables;
use super::word::Word;
use super::wrappers::{Inner, unwrap};
use super::{Script, Uncertainty};

/// Longer text is still analysed, but marked uncertain. Quoted here-documents count only if they are run.
const MAX_CERTAIN_CHARS: usize = 10_000;
/// How deep wrappers and scripts may be inside each other.
const MAX_DEPTH: usize = 24;
/// How much text may be looked at in all. What is nested counts once for each level.
const MAX_BYTES: usize = 1 << 20;
/// A fixed cost for each script or word, so that very many small ones also use up `MAX_BYTES`.
const OVERHEAD_BYTES: usize = 32;

pub(super) fn walk(text: &str) -> Script {
    let mut walk = Walk {
        found: Script::default(),
        folder: Folder::top(),
        bytes_left: MAX_BYTES,
        variables: Variables::of(text),
        quoted_chars: 0,
        input_chars: 0,
    };
    walk.script(text, 0);
    let data_chars = walk.quoted_chars.saturating_sub(walk.input_chars);
    if text.chars().nth(MAX_CERTAIN_CHARS + data_chars).is_some() {
        walk.found.doubt = Some(Uncertainty::Size);
    }
    walk.found
}

struct Walk {
    found: Script,
    folder: Folder,
    bytes_left: usize,
    variables: Variables,
    /// The length of the outermost script's quoted here-documents.
    quoted_chars: usize,
    /// The length of the scripts that shells were given as input.
    input_chars: usize,
}

enum Step<'tree> {
    Visit(Node<'tree>),
    /// The end of a subshell: restores the folder from before it.
    Return(Folder),
}

impl Walk {
    fn doubt(&mut self, doubt: Uncertainty) {
        if matches!(self.found.doubt, None | Some(Uncertainty::Program)) {
            self.found.doubt = Some(doubt);
        }
    }

    fn afford(&mut self, bytes: usize, depth: usize) -> bool {
        let left =
            self.bytes_left.checked_sub(bytes + OVERHEAD_BYTES).filter(|_| depth <= MAX_DEPTH);
        match left {
            Some(left) => self.bytes_left = left,
            None => self.doubt(Uncertainty::Size),
        }
        left.is_some()
    }

    fn script(&mut self, text: &str, depth: usize) {
        if !self.afford(text.len(), depth) {
            return;
        }
        self.found.lines.push(text.trim().to_owned());
        let Some(tree) = parse(text) else { return self.doubt(Uncertainty::Size) };
        if tree.root_node().has_error() {
            self.doubt(Uncertainty::Syntax);
        }
        let mut redirects = HashMap::new();
        let unconditional = unconditional(tree.root_node());
        let mut steps = vec![Step::Return(self.folder.clone()), Step::Visit(tree.root_node())];
        while let Some(step) = steps.pop() {
            let node = match step {
                Step::Visit(node) => node,
                Step::Return(folder) => {
                    self.folder = folder;
                    continue;
                }
            };
            let source = source(node, text);
            match node.kind() {
                "command" | "declaration_command" | "unset_command" => {
                    self.simple_command(
                        node,
                        redirects.remove(&node.id()).unwrap_or_default(),
                        text,
                        depth,
                    );
                }
                "redirected_statement" => {
                    redirects.extend(
                        last_command(node).map(|command| (command.id(), fields(node, "redirect"))),
                    );
                }
                "file_redirect" => self.redirect(node, text),
                "variable_assignment" => {
                    self.assignment(
                        source,
                        depth == 0 && unconditional.contains(&node.id()),
                        depth,
                    );
                }
                "pipeline" if self.afford(source.len(), depth) => {
                    self.found.lines.push(source.split_whitespace().collect::<Vec<_>>().join(" "));
                }
                "heredoc_redirect" => {
                    let (body, expands) = here_document(node, text);
                    if expands {
                        self.substitutions(body, depth);
                    } else if depth == 0 {
                        self.quoted_chars += body.chars().count();
                    }
                }
                "heredoc_body" => continue,
                "command_substitution" if source.trim_start().starts_with('`') => {
                    self.substitutions(source, depth);
                    continue;
                }
                "word" | "regex" | "extglob_pattern" | "string_content" => {
                    self.substitutions(source, depth)
                }
                "subshell" | "command_substitution" | "process_substitution" => {
                    steps.push(Step::Return(self.folder.clone()));
                }
                _ => {}
            }
            // A command's own variables are judged with it.
            let is_own = |child: &Node<'_>| {
                node.kind() == "command" && child.kind() == "variable_assignment"
            };
            for child in children(node).into_iter().rev() {
                let nodes = if is_own(&child) { children(child) } else { vec![child] };
                steps.extend(nodes.into_iter().rev().map(Step::Visit));
            }
        }
    }

    fn substitutions(&mut self, text: &str, depth: usize) {
        for script in substitutions(text) {
            self.script(&script, depth + 1);
        }
    }

    /// A variable set for the rest of the script, such as PATH, can change what every later command does.
    fn assignment(&mut self, source: &str, always_runs: bool, depth: usize) {
        let word = Word::new(source);
        self.variables.assign(&word, always_runs);
        let matters =
            |name: &str| !is_harmless_variable(name) && !name.contains(char::is_lowercase);
        if word.variable().is_some_and(matters) && self.afford(source.len(), depth) {
            self.found.parts.push(Part::new(vec![word], Vec::new(), self.folder.clone()));
        }
    }

    fn redirect(&mut self, node: Node<'_>, text: &str) {
        let Some(target) = words(fields(node, "destination"), text).into_iter().next() else {
            return;
        };
        let operator = children(node)
            .into_iter()
            .find(|child| !child.is_named())
            .map_or("", |child| child.kind());
        let is_descriptor =
            operator.ends_with('&') && target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
        let is_process = target.source.starts_with(">(") || target.source.starts_with("<(");
        if is_descriptor || is_process || operator.ends_with('-') || files::is_stream(&target.text)
        {
            return;
        }
        let files =
            if operator.starts_with('<') { &mut self.found.reads } else { &mut self.found.writes };
        files.push(self.folder.file(&target));
    }

    fn simple_command<'tree>(
        &mut self,
        node: Node<'tree>,
        mut redirects: Vec<Node<'tree>>,
        text: &str,
        depth: usize,
    ) {
        if !self.afford(node.byte_range().len(), depth) {
            return;
        }
        let (own, mut nodes): (Vec<_>, Vec<_>) = children(node).into_iter().partition(is_redirect);
        nodes.retain(|node| !matches!(node.kind(), "subshell" | "comment"));
        redirects.extend(own);
        let mut input = None;
        // The grammar gives the arguments that follow a redirect to the redirect.
        while let Some(redirect) = redirects.pop() {
            let closes = children(redirect).iter().any(|child| child.kind().ends_with("&-"));
            nodes.extend(fields(redirect, "destination").into_iter().skip(usize::from(!closes)));
            nodes.extend(fields(redirect, "argument"));
            redirects.extend(fields(redirect, "redirect"));
            if redirect.kind() == "heredoc_redirect" {
                let (body, expands) = here_document(redirect, text);
                let is_computed = expands && body.contains(['$', '`', '\\']);
                input = Some(Word { source: body.to_owned(), text: body.to_owned(), is_computed });
            } else if redirect.kind() == "herestring_redirect" {
                input = children(redirect).last().map(|word| Word::new(source(*word, text)));
            }
        }
        nodes.sort_by_key(Node::start_byte);
        if nodes.windows(2).any(|pair| crosses_lines(pair[0], pair[1], text)) {
            self.doubt(Uncertainty::Syntax);
        }
        self.command(Vec::new(), words(nodes, text), input.as_ref(), depth);
    }

    fn command(
        &mut self,
        mut lead: Vec<Word>,
        mut words: Vec<Word>,
        input: Option<&Word>,
        depth: usize,
    ) {
        let variables = words.iter().take_while(|word| word.variable().is_some()).count();
        lead.extend(words.drain(..variables));
        if let Some((program, is_certain)) =
            words.first().and_then(|word| self.variables.expand(word))
        {
            words.splice(..1, program);
            // The value is uncertain in a nested shell too, which may not have inherited the variable.
            if !is_certain || depth > 0 {
                self.doubt(Uncertainty::Program);
            }
        }
        if !self.afford(
            lead.iter().chain(&words).map(|word| word.source.len() + OVERHEAD_BYTES).sum(),
            depth,
        ) {
            return;
        }
        if let Some(program) = words.first()
            && (program.is_computed || program.text.contains("{}"))
            && !self.variables.leaves_base_name(program)
        {
            let is_expansion =
                program.source.contains(['$', '`']) && !program.source.contains("$'");
            self.doubt(if is_expansion { Uncertainty::Program } else { Uncertainty::Computed });
        }
        let mut part = Part::new(lead, words, self.folder.clone());
        let wrapped = unwrap(&part);
        let is_script = wrapped.inner.iter().any(|inner| !matches!(inner, Inner::Command { .. }));
        // An inner script's commands are judged without the wrapper's variables, so the wrapper must answer for them.
        part.is_transparent =
            wrapped.is_transparent && (!is_script || part.has_harmless_variables());
        if wrapped.inner.is_empty() {
            self.found.reads.extend(files::arguments(&part));
        }
        self.folder = self.folder.after(&part);
        let lead = part.lead.clone();
        let words = part.words.clone();
        self.found.parts.push(part);
        for inner in wrapped.inner {
            match (&inner, input) {
                (Inner::Command { start, words: inner }, _)
                    if self.afford(start * OVERHEAD_BYTES, depth) =>
                {
                    let lead = lead.iter().chain(words.iter().take(*start)).cloned().collect();
                    self.command(lead, inner.clone(), input, depth + 1);
                }
                (Inner::Script(script), _) | (Inner::Input, Some(script)) => {
                    if script.is_computed {
                        self.doubt(Uncertainty::Computed);
                    }
                    if matches!(inner, Inner::Input) {
                        self.input_chars += script.text.chars().count();
                    }
                    self.script(&script.text, depth + 1);
                }
                _ => self.doubt(Uncertainty::Computed),
            }
        }
    }
}

fn source<'a>(node: Node<'_>, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn fields<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

/// The ids of the top-level statements that always run in the script's own shell.
fn unconditional(root: Node<'_>) -> HashSet<usize> {
    let statements = children(root);
    let is_background = |at: usize| statements.get(at + 1).is_some_and(|next| next.kind() == "&");
    let mut ids = HashSet::new();
    for (_, &statement) in statements.iter().enumerate().filter(|(at, _)| !is_background(*at)) {
        let mut first = statement;
        while let Some(child) = first.child(0).filter(|_| first.kind() == "list") {
            first = child;
        }
        ids.insert(first.id());
    }
    ids
}

fn is_redirect(node: &Node<'_>) -> bool {
    node.kind().ends_with("_redirect")
}

/// The command that a statement's redirects belong to. The grammar hangs those of `a && b > f` on the whole list.
fn last_command(statement: Node<'_>) -> Option<Node<'_>> {
    let mut node = statement.child_by_field_name("body")?;
    while matches!(node.kind(), "list" | "pipeline" | "negated_command") {
        node = children(node).pop()?;
    }
    Some(node)
}

/// The body, and whether the shell expands it.
fn here_document<'a>(redirect: Node<'_>, text: &'a str) -> (&'a str, bool) {
    let children = children(redirect);
    let find = |kind| {
        children.iter().find(|child| child.kind() == kind).map_or("", |child| source(*child, text))
    };
    (find("heredoc_body"), !find("heredoc_start").contains(['\'', '"', '\\']))
}

/// Whether the grammar has run two lines together as one command.
fn crosses_lines(first: Node<'_>, second: Node<'_>, text: &str) -> bool {
    let gap = text.get(first.end_byte()..second.start_byte()).unwrap_or_default();
    gap.replace("\\\n", "").contains('\n') || source(second, text).starts_with('\n')
}

/// Joins the nodes that are one word to the shell, such as those on either side of an escaped line break.
fn words(nodes: Vec<Node<'_>>, text: &str) -> Vec<Word> {
    let mut ranges: Vec<std::ops::Range<usize>> = Vec::new();
    for node in nodes {
        let touches = |end| {
            text.get(end..node.start_byte()).is_some_and(|gap| gap.split("\\\n").all(str::is_empty))
        };
        match ranges.last_mut() {
            Some(last) if touches(last.end) => last.end = node.end_byte(),
            _ => ranges.push(node.byte_range()),
        }
    }
    ranges.into_iter().filter_map(|range| text.get(range)).map(Word::new).collect()
}
