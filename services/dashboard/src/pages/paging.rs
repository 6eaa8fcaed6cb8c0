//! Long lists, a page at a time.

use askama::Template;

pub const SIZE: usize = 50;

#[derive(Template)]
#[template(path = "paging.html")]
pub struct Paging {
    /// The address, up to its `page=`.
    address: String,
    number: usize,
    last: usize,
}

impl Paging {
    /// Page `number`, from 1, or the nearest that there is.
    pub fn new(total: usize, number: usize, address: String) -> Self {
        let last = total.div_ceil(SIZE).max(1);
        Self { address, number: number.clamp(1, last), last }
    }
}

/// Keeps page `number`, from 1, or the nearest that there is.
pub fn cut<T>(mut items: Vec<T>, number: usize, address: String) -> (Vec<T>, Paging) {
    let paging = Paging::new(items.len(), number, address);
    items.truncate(paging.number * SIZE);
    (items.split_off((paging.number - 1) * SIZE), paging)
}
