//! Says before anything is spent which tasks are likely to conflict.

use withy_run::{Overlap, Plan};

const NAMED_PAIRS: usize = 5;

pub fn warnings(plan: &Plan) -> Vec<String> {
    let overlaps = plan.overlaps(NAMED_PAIRS + 1);
    let mut warnings: Vec<_> = overlaps.iter().take(NAMED_PAIRS).map(warning).collect();
    if overlaps.len() > NAMED_PAIRS {
        warnings
            .push(format!("more tasks than these {NAMED_PAIRS} pairs have overlapping `writes`"));
    }
    warnings
}

fn warning(Overlap { tasks: [one, other], patterns: [ones, others] }: &Overlap<'_>) -> String {
    format!(
        "{one} and {other} can run together, and their `writes` overlap (`{ones}` and `{others}`), so they may \
         conflict: narrow one, or put one `after` the other"
    )
}
