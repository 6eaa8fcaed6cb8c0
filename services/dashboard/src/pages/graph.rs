//! The tasks of a run, in stages: each comes after something in the stage before it.

use std::collections::HashMap;

use askama::Template;
use withy_client::view::{Run, Task};

use super::look;

const WIDTH: usize = 168;
const HEIGHT: usize = 48;
const GAP: usize = 48;
const COLUMN: usize = WIDTH + GAP;
const ROW: usize = HEIGHT + 12;
/// The x position of the first stage, to the right of the base.
const LEFT: usize = 96;
const LABEL_CHARS: usize = 18;
/// The width of the graph's card on a wide screen.
const ROOM: usize = 800;
/// A graph with more stages than this, or more tasks in one, is drawn as dots with no edges.
const MAX_DRAWN: usize = 8;

#[derive(Template)]
#[template(path = "graph.html")]
pub struct Graph<'a> {
    run: &'a Run,
    stages: Vec<Vec<&'a Task>>,
}

struct Drawing<'a> {
    /// The x position of the result.
    end: usize,
    height: usize,
    nodes: Vec<(&'a Task, usize, usize)>,
    edges: Vec<String>,
}

impl<'a> Graph<'a> {
    pub fn new(run: &'a Run) -> Self {
        let tasks = Vec::from_iter(run.tasks.iter().filter(|task| !task.is_helper()));
        let mut later = HashMap::<&str, Vec<&Task>>::new();
        let mut waits: HashMap<_, _> =
            tasks.iter().map(|task| (task.id.as_str(), task.after.len())).collect();
        tasks.iter().for_each(|task| {
            task.after.iter().for_each(|need| later.entry(need).or_default().push(task))
        });
        let mut stage = Vec::from_iter(tasks.into_iter().filter(|task| task.after.is_empty()));
        let mut stages = Vec::new();
        while !stage.is_empty() {
            let is_free = |task: &&Task| {
                waits.get_mut(task.id.as_str()).is_some_and(|left| {
                    *left -= 1;
                    *left == 0
                })
            };
            let next = stage
                .iter()
                .filter_map(|task| later.get(task.id.as_str()))
                .flatten()
                .copied()
                .filter(is_free)
                .collect();
            stages.push(std::mem::replace(&mut stage, next));
        }
        Self { run, stages }
    }

    fn drawing(&self) -> Option<Drawing<'a>> {
        let rows = self
            .stages
            .iter()
            .map(Vec::len)
            .max()
            .filter(|rows| self.stages.len().max(*rows) <= MAX_DRAWN)?;
        let height = rows * ROW;
        let mut nodes = Vec::new();
        for (column, stage) in self.stages.iter().enumerate() {
            let top = (rows - stage.len()) / 2 * ROW + (ROW - HEIGHT) / 2;
            nodes.extend(
                stage
                    .iter()
                    .enumerate()
                    .map(|(row, task)| (*task, LEFT + column * COLUMN, top + row * ROW)),
            );
        }
        let mut edges = Vec::new();
        let end = LEFT + self.stages.len() * COLUMN;
        let mut join = |(from_x, from_y): (usize, usize), (x, y): (usize, usize)| {
            let bend = |x: usize, from_y, y| {
                format!("C{0} {from_y} {0} {y} {1} {y}", x + GAP / 2, x + GAP)
            };
            // An edge that skips a stage runs between its rows, so that it does not seem to touch a task there.
            let lane = (from_y / ROW + 1) * ROW;
            edges.push(match x - from_x > GAP {
                true => format!(
                    "M{from_x} {from_y}{}H{}{}",
                    bend(from_x, from_y, lane),
                    x - GAP,
                    bend(x - GAP, lane, y)
                ),
                false => format!("M{from_x} {from_y}{}", bend(from_x, from_y, y)),
            });
        };
        for (task, x, y) in &nodes {
            let needs = nodes.iter().filter(|(other, ..)| task.after.contains(&other.id));
            let base = task.after.is_empty().then_some((LEFT / 2, height / 2));
            needs
                .map(|(_, x, y)| (x + WIDTH, y + HEIGHT / 2))
                .chain(base)
                .for_each(|from| join(from, (*x, y + HEIGHT / 2)));
            if !nodes.iter().any(|(other, ..)| other.after.contains(&task.id)) {
                join((x + WIDTH, y + HEIGHT / 2), (end, height / 2));
            }
        }
        Some(Drawing { end, height, nodes, edges })
    }
}

impl Drawing<'_> {
    /// A wide graph is shrunk by up to 30% before it has to be scrolled.
    fn shown_width(&self) -> usize {
        let width = self.end + GAP + 8;
        width.min(ROOM.max(width * 7 / 10))
    }
}

/// Shortens a long id, since SVG does not truncate text.
fn label(id: &str) -> String {
    if id.len() > LABEL_CHARS { format!("{id:.*}…", LABEL_CHARS - 1) } else { id.to_owned() }
}
