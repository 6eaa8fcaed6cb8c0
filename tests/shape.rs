//! The shape of the source: what may import what.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// For each module or crate, those that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_crates_top_level_modules_import_each_other_in_a_circle() {
    let circles = crates().into_iter().filter_map(|it| {
        Some(format!("{}: {}", name(&it), circle(&modules(&it.join("src")))?.join(" -> ")))
    });
    assert_eq!(circles.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_circle_is_found_through_folders_groups_and_re_exports() {
    let src = tempfile::tempdir().unwrap();
    fs::create_dir(src.path().join("b")).unwrap();
    let write = |file, text| fs::write(src.path().join(file), text).unwrap();
    write("lib.rs", "pub use a::{Other, Thing};");
    write("a.rs", "use crate::{d::{One, c}, b::Two};");
    write("b/inner.rs", "fn f() { super::super::c::g(); super::a::h() }");
    write("c.rs", "// use crate::a;\n#[cfg(test)]\nmod tests {\n use crate::a;\n}");
    write("d.rs", "");
    assert_eq!(circle(&modules(src.path())), None);

    write("c.rs", "use crate::Thing;");
    assert_eq!(circle(&modules(src.path())).unwrap(), ["a", "b", "c", "a"]);
}

#[test]
fn neither_the_coordinator_nor_the_dashboard_depends_on_the_agent_or_its_tools() {
    let dependency = Regex::new(r"(?m)^withy-(\w+)").unwrap();
    let uses = |folder: PathBuf| {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        (name(&folder), dependency.captures_iter(&manifest).map(|it| it[1].to_owned()).collect())
    };
    let graph: Graph = crates().into_iter().map(uses).collect();
    assert!(route(&graph, "worker", "tools").is_some());
    for service in ["coordinator", "dashboard"] {
        assert_eq!(route(&graph, service, "agent").or(route(&graph, service, "tools")), None);
    }
}

/// The machine, and the reports that it holds, may name only values: no file, socket, clock, dice or parser.
#[test]
fn the_machine_reaches_no_io() {
    let allowed = Regex::new(
        r"(?x)^(
            crate::(machine|report)\b.* | withy_run::.* | thiserror::Error | serde_json::(Value|json)
          | std::(cmp|collections|hash|iter|mem|ops|slice)::.* | std::sync::Arc
          | std::path::(Component|Path|PathBuf) | std::time::(Duration|SystemTime)
          | withy_git::(ChangeKind|Changes|FileChange|ObjectId|Submodule)
          | withy_policy::(Rule|ToolName|tool::Access) | withy_telemetry::(SpanId|TraceParent)
        )$",
    )
    .unwrap();
    let manifest = fs::read_to_string(coordinator().join("Cargo.toml")).unwrap().replace('-', "_");
    let crates = manifest.lines().filter_map(|line| Some(line.split_once(".workspace")?.0));
    let roots = Vec::from_iter(crates.chain(["crate", "std"])).join("|");
    let path =
        Regex::new(&format!(r"\b((?:{roots})::(?:\w+::)*)(?:\{{([^;]*)\}};|(\w+))")).unwrap();
    // Some of the allowed types have such methods.
    let act = Regex::new(r"\basync\b|\b(now|elapsed|random|exists|metadata|canonicalize|is_dir)\(")
        .unwrap();
    let literal = Regex::new(r#"'\\?"'|"(?s:\\.|[^"\\])*""#).unwrap();
    let reached = |code: &str| {
        let code = &literal.replace_all(code, "");
        let paths = path.captures_iter(code).flat_map(|found| {
            let ends = found.get(2).or(found.get(3)).unwrap().as_str().split(',').map(str::trim);
            Vec::from_iter(ends.filter(|end| !end.is_empty()).map(|end| found[1].to_owned() + end))
        });
        let acts = act.find_iter(code).map(|found| found.as_str().to_owned());
        Vec::from_iter(paths.filter(|path| !allowed.is_match(path)).chain(acts))
    };
    assert_eq!(
        reached(
            r#"use withy_git::{Bare, ObjectId}; '"' std::fs::read(SystemTime::now()); "async" crate::store::X"#
        ),
        ["withy_git::Bare", "std::fs::read", "crate::store::X", "now("]
    );

    let mut unread = Vec::from(["src/machine", "src/report"].map(|it| coordinator().join(it)));
    while let Some(path) = unread.pop() {
        if !path.is_dir() {
            assert_eq!(reached(&code(&path)), [""; 0], "{}", path.display());
        } else if name(&path) != "tests" {
            unread.extend(entries(&path));
        }
    }
}

fn coordinator() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../coordinator")
}

fn crates() -> Vec<PathBuf> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    [entries(&top.join("services")), entries(&top.join("shared"))].concat()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

/// A folder is one module, with all that is in it. A name that the crate's root imports stands for its module.
fn modules(src: &Path) -> Graph {
    let (roots, rest): (Vec<_>, Vec<_>) =
        entries(src).into_iter().partition(|path| matches!(&*name(path), "lib" | "main"));
    let mut homes: BTreeMap<_, _> = rest.iter().map(|path| (name(path), name(path))).collect();
    let import = Regex::new(r"use (?:self::|crate::)?(\w+)::([^;]*);").unwrap();
    for found in import.captures_iter(&code(&roots[0])) {
        if rest.iter().any(|path| name(path) == found[1]) {
            for word in found[2].split(|c| !is_word(c)).filter(|word| !word.is_empty()) {
                homes.entry(word.to_owned()).or_insert(found[1].to_owned());
            }
        }
    }
    let mut graph = Graph::new();
    for path in rest {
        let used = names_from_root(&path, 1).into_iter().filter_map(|it| homes.get(&it).cloned());
        graph.entry(name(&path)).or_default().extend(used.filter(|it| *it != name(&path)));
    }
    graph
}

/// What the paths in a file or a folder name at the crate's root. `depth` is how many `super`s lead there.
fn names_from_root(path: &Path, depth: usize) -> Vec<String> {
    if name(path) == "tests" {
        return Vec::new();
    }
    if path.is_dir() {
        let below = |it: &PathBuf| names_from_root(it, depth + usize::from(name(it) != "mod"));
        return entries(path).iter().flat_map(below).collect();
    }
    let code = code(path);
    let starts = ["crate::".to_owned(), "super::".repeat(depth)];
    starts.iter().flat_map(|start| code.split(start).skip(1)).flat_map(first_segments).collect()
}

/// `a::b` gives `a`, and `{a::{b, c}, d}` gives `a` and `d`.
fn first_segments(tree: &str) -> Vec<String> {
    let word = |text: &str| text.trim_start().chars().take_while(|c| is_word(*c)).collect();
    let mut segments = vec![word(tree)];
    let mut depth = 0;
    for (at, mark) in tree.char_indices() {
        depth += i32::from(mark == '{') - i32::from(mark == '}');
        match (depth, mark) {
            (0, _) => break,
            (1, '{' | ',') => segments.push(word(tree.split_at(at + 1).1)),
            _ => {}
        }
    }
    segments
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// A Rust file without its comments and its tests.
fn code(file: &Path) -> String {
    if file.extension().is_none_or(|it| it != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| !line.starts_with("mod tests {"));
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn circle(graph: &Graph) -> Option<Vec<&str>> {
    graph.keys().filter_map(|node| route(graph, node, node)).min_by_key(Vec::len)
}

/// A shortest way of at least one step.
fn route<'a>(graph: &'a Graph, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![from]]);
    while let Some(route) = routes.pop_front() {
        for next in graph.get(route[route.len() - 1]).into_iter().flatten() {
            let longer = [&route[..], &[next.as_str()]].concat();
            if next == to {
                return Some(longer);
            }
            routes.extend(seen.insert(next).then_some(longer));
        }
    }
    None
}
