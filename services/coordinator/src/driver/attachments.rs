//! Job output that is too large for the journal: the whole output of a check, and an agent's pictures.

use std::io;
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use withy_run::job::{Picture, Red};
use withy_run::{TaskId, words};
use withy_system::{blocking, durable};

use super::Context;

const MAX_OUTPUT_CHARS: usize = 32_000;
const MAX_NAME_CHARS: usize = 80;

impl Context {
    /// Stores the whole output and cuts `red` to its start and end. If storing fails, a repair gets only those.
    pub(super) async fn keep_log(&self, red: &mut Red) {
        let ends = words::cut(&red.output, MAX_OUTPUT_CHARS, "\n…\n");
        let whole = std::mem::replace(&mut red.output, ends);
        if whole != red.output {
            let _ = write(self.log_path(&red.output), whole.into_bytes()).await;
        }
    }

    /// The whole output, given the cut one that `keep_log` left.
    pub(super) async fn log(&self, output: String) -> String {
        tokio::fs::read_to_string(self.log_path(&output)).await.unwrap_or(output)
    }

    /// Returns the names of the pictures that were stored.
    pub(super) async fn keep_pictures(&self, task: &TaskId, pictures: Vec<Picture>) -> Vec<String> {
        let folder = self.services.home.pictures(self.store.run(), task);
        let mut names = Vec::new();
        for Picture { name, data } in pictures.into_iter().take(Picture::MAX_COUNT) {
            let Some(extension) = Picture::extension(&data) else { continue };
            let stem = name.rsplit_once('.').map_or(&*name, |it| it.0);
            let stem = stem.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
            let name = format!("{}.{extension}", String::from_iter(stem.take(MAX_NAME_CHARS)));
            if !names.contains(&name) && write(folder.join(&name), data).await.is_ok() {
                names.push(name);
            }
        }
        names
    }

    fn log_path(&self, output: &str) -> PathBuf {
        self.services.home.check_logs(self.store.run()).join(hex::encode(Sha256::digest(output)))
    }
}

async fn write(path: PathBuf, content: Vec<u8>) -> io::Result<()> {
    blocking(move || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        durable::replace(&path, &content)
    })
    .await
}
