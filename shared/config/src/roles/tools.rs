//! Turns the tools that an agent file lists into those that its role gets, never granting more than was listed.

use withy_policy::ToolName;
use withy_policy::tool::Grant;
use withy_run::error::quote;
use withy_run::role::tools::{EVERY_SERVER, is_served, usual};

use crate::markdown::split_outside_brackets;

/// How many tools a warning names.
const NAMED: usize = 10;

#[derive(Default)]
pub(super) struct Granted {
    pub tools: Vec<String>,
    pub delegates: Vec<String>,
    pub warnings: Vec<String>,
}

/// `listed` is `None` if the file has no list.
pub(super) fn grant(
    listed: Option<Vec<String>>,
    disallowed: &[String],
    is_read_only: bool,
) -> Granted {
    let mut grant = Granted::default();
    let mut asked = Vec::new();
    let mut served = Vec::new();
    let mut unknown = Vec::new();
    let mut narrowed = Vec::new();
    let listed = listed.unwrap_or_else(|| vec!["*".to_owned()]);
    for item in listed.iter().flat_map(|item| words(item)) {
        match (known(item), pattern(item)) {
            _ if is_everything(item) => {
                asked.extend(usual());
                served.push(EVERY_SERVER);
            }
            (None, None) if is_served(item) => served.push(item),
            (Some(tool), None | Some("*")) => asked.push(tool),
            (Some(ToolName::Agent), Some(names)) if !names.is_empty() => {
                asked.push(ToolName::Agent);
                grant.delegates.extend(names.split(',').map(|name| name.trim().to_owned()));
            }
            (Some(_), Some(_)) => narrowed.push(item),
            // A tool that is granted automatically, so listing it changes nothing.
            (None, _) if ToolName::of_alias(item).is_some() => {}
            (None, _) => unknown.push(item),
        }
    }
    // A role can't have part of a tool, so disallowing a pattern removes the whole tool.
    let taken: Vec<_> = disallowed.iter().flat_map(|item| words(item)).collect();
    narrowed.extend(taken.iter().filter(|item| known(item).is_some() && pattern(item).is_some()));
    let named = |item: &&'_ str| {
        Vec::from_iter(item.split(|c: char| !c.is_alphanumeric() && c != '_').filter_map(known))
    };
    let is_taken =
        |tool| taken.iter().any(|item| is_everything(item) || named(item).contains(&tool));
    let stays = |tool: &&ToolName| {
        asked.contains(tool)
            && !is_taken(**tool)
            && !(is_read_only && tool.facts().mode.may_write())
    };
    grant.tools = ToolName::ALL.iter().filter(stays).map(|tool| tool.as_str().into()).collect();
    if !is_read_only && !taken.iter().any(|item| is_everything(item)) {
        let overlaps = |tool: &str| taken.iter().any(|item| is_served(item) && overlap(item, tool));
        grant.tools.extend(served.into_iter().filter(|tool| !overlaps(tool)).map(Into::into));
    }
    if !unknown.is_empty() {
        grant.warnings.push(format!("it lists {}, which withy does not have", names(&unknown)));
    }
    if !narrowed.is_empty() {
        let patterns = names(&narrowed);
        grant.warnings.push(format!(
            "a role gets a whole tool or none of it, so {patterns} grants nothing: use a permission rule instead"
        ));
    }
    grant
}

/// Whether two names of MCP servers or their tools may cover the same tool.
fn overlap(one: &str, other: &str) -> bool {
    let stem = |name: &str| {
        name.split_once(['*', '(']).map_or_else(|| format!("{name}__"), |(stem, _)| stem.to_owned())
    };
    let one = stem(one);
    let other = stem(other);
    one.starts_with(&other) || other.starts_with(&one)
}

/// Splits an item at spaces if every word looks like a tool's name, as some files use no commas. "all but Bash" is not split.
fn words(item: &str) -> Vec<&str> {
    let words = split_outside_brackets(item, char::is_whitespace).unwrap_or_default();
    let is_name = |word: &&str| {
        word.starts_with("mcp__") || word.starts_with(char::is_uppercase) && !is_everything(word)
    };
    let is_negated =
        |word: &&str| ["no", "not", "except", "without"].contains(&word.to_lowercase().as_str());
    if words.iter().all(is_name) && !words.iter().any(is_negated) { words } else { vec![item] }
}

fn is_everything(item: &str) -> bool {
    ["*", "all", "all tools"].iter().any(|word| word.eq_ignore_ascii_case(item))
}

/// The tool that an item of a list grants.
fn known(item: &str) -> Option<ToolName> {
    let name = item.split('(').next()?.trim();
    let (_, tool) = ToolName::names().find(|(word, _)| word.eq_ignore_ascii_case(name))?;
    match tool.facts().grant {
        Grant::Usual | Grant::IfListed => Some(tool),
        Grant::As(other) => Some(other),
        Grant::With(_) | Grant::Always => None,
    }
}

fn pattern(item: &str) -> Option<&str> {
    Some(item.split_once('(')?.1.trim_end_matches(')').trim())
}

fn names(items: &[&str]) -> String {
    let names = Vec::from_iter(items.iter().take(NAMED).map(|item| quote(item))).join(", ");
    if items.len() > NAMED { format!("{names} and {} more", items.len() - NAMED) } else { names }
}
