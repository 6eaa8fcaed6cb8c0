//! Finds tasks that can run together and may change the same file.

mod shape;

use std::collections::HashSet;

use self::shape::Shape;
use crate::{Plan, Scope, TaskId};

/// How much work one search may do. Looking at a pair costs 1, and comparing it the product of its sizes.
const BUDGET: usize = 5_000_000;
/// What a comparison costs however short its patterns are.
const COMPARISON: usize = 100;

/// Two tasks that can run together, each with a pattern of its `writes` that covers a file of the other's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlap<'a> {
    /// The tasks, in the plan's order.
    pub tasks: [&'a TaskId; 2],
    /// The pattern of each.
    pub patterns: [&'a str; 2],
}

/// One pattern of a task's `writes`, with the shape of one of its alternatives.
struct Claim<'a> {
    task: usize,
    scope: &'a Scope,
    pattern: &'a str,
    shape: Shape,
}

impl Plan {
    /// Up to `limit` pairs of tasks with overlapping `writes`. For each there is a path that both may change.
    ///
    /// The search is bounded, so it can miss a pair in a plan with thousands of patterns that start with a wildcard.
    pub fn overlaps(&self, limit: usize) -> Vec<Overlap<'_>> {
        let claims = if self.settings().parallel > 1 { self.claims() } else { Vec::new() };
        let mut order = None;
        let mut budget = BUDGET;
        let mut found = Vec::new();
        let mut pairs = HashSet::new();
        let index = index(&claims);
        for (one, other) in candidates(&index) {
            if budget == 0 || found.len() >= limit {
                break;
            }
            budget -= 1;
            let (one, other) = if one.task < other.task { (one, other) } else { (other, one) };
            let pair = (one.task, other.task);
            if one.task == other.task
                || order.get_or_insert_with(|| Order::of(self)).is_fixed(one.task, other.task)
                || pairs.contains(&pair)
            {
                continue;
            }
            let cost = COMPARISON + one.shape.size() * other.shape.size();
            let Some(left) = budget.checked_sub(cost) else { continue };
            budget = left;
            if one.meets(other) {
                pairs.insert(pair);
                found.push(Overlap {
                    tasks: [one, other].map(|claim| &self.tasks()[claim.task].id),
                    patterns: [one.pattern, other.pattern],
                });
            }
        }
        found
    }

    fn claims(&self) -> Vec<Claim<'_>> {
        let mut claims = Vec::new();
        for (task, writes) in self.tasks().iter().map(|task| &task.writes).enumerate() {
            let Some(scope) = writes else { continue };
            for pattern in scope.patterns() {
                let shapes = Shape::all_of(pattern).into_iter();
                claims.extend(shapes.map(|shape| Claim { task, scope, pattern, shape }));
            }
        }
        claims
    }
}

impl Claim<'_> {
    /// Whether both allow some path. The scopes decide, since a later `!` pattern can exclude a path again.
    fn meets(&self, other: &Self) -> bool {
        let one = &self.shape;
        let two = &other.shape;
        let paths = [one.path_shared_with(two), one.path_through(two), two.path_through(one)];
        paths.iter().flatten().any(|path| self.scope.allows(path) && other.scope.allows(path))
    }
}

/// The claims, sorted by path prefix. A claim is also listed under each bare name that its path passes through.
fn index<'c, 'a>(claims: &'c [Claim<'a>]) -> Vec<(String, &'c Claim<'a>)> {
    let bare: HashSet<_> = claims.iter().filter_map(|claim| claim.shape.bare_name()).collect();
    let mut index = Vec::new();
    for claim in claims {
        index.push((claim.shape.start(), claim));
        let names = claim.shape.inner_names().filter(|name| bare.contains(name));
        index.extend(names.map(|name| (name + "/", claim)));
    }
    index.sort_by(|(one, _), (other, _)| one.cmp(other));
    index
}

/// The pairs to compare. Two claims can share a path only if one's prefix starts with the other's.
fn candidates<T: Copy>(index: &[(String, T)]) -> impl Iterator<Item = (T, T)> {
    index.iter().enumerate().flat_map(|(position, (start, one))| {
        let later = index[position + 1..].iter();
        later.take_while(move |(key, _)| key.starts_with(start)).map(|(_, other)| (*one, *other))
    })
}

/// For each task, a bit for every task that it comes after, however indirectly.
struct Order(Vec<Vec<u64>>);

impl Order {
    fn of(plan: &Plan) -> Self {
        let count = plan.tasks().len();
        let mut later = vec![Vec::new(); count];
        let mut waits = vec![0_usize; count];
        for (position, task) in plan.tasks().iter().enumerate() {
            for earlier in task.after.iter().filter_map(|id| plan.position(id)) {
                later[earlier].push(position);
                waits[position] += 1;
            }
        }
        let mut before = vec![vec![0_u64; count.div_ceil(64)]; count];
        let mut ready: Vec<_> = (0..count).filter(|task| waits[*task] == 0).collect();
        while let Some(task) = ready.pop() {
            let mut inherited = before[task].clone();
            inherited[task / 64] |= 1 << (task % 64);
            for &next in &later[task] {
                before[next].iter_mut().zip(&inherited).for_each(|(word, more)| *word |= more);
                waits[next] -= 1;
                if waits[next] == 0 {
                    ready.push(next);
                }
            }
        }
        Self(before)
    }

    fn is_fixed(&self, one: usize, other: usize) -> bool {
        let follows =
            |task: usize, earlier: usize| self.0[task][earlier / 64] >> (earlier % 64) & 1;
        follows(one, other) == 1 || follows(other, one) == 1
    }
}
