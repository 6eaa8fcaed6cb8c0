//! Gathers the text of the scripted models that a plan uses.

use std::collections::BTreeMap;
use std::path::{self, PathBuf};

use withy_run::{ModelName, PlanError, plan};

use crate::file::{read_text, unreadable};
use crate::layers::NamedModel;

/// The scripts read so far, by the FILE of their name.
#[derive(Default)]
pub struct Scripts {
    files: BTreeMap<String, Script>,
    bytes: usize,
}

struct Script {
    path: PathBuf,
    text: String,
}

impl Scripts {
    /// Reads the model's script, if it is one, and returns the name under which the plan knows the model.
    pub fn resolve(&mut self, model: &NamedModel) -> Result<ModelName, PlanError> {
        if !model.name.is_script() {
            return Ok(model.name.clone());
        }
        self.add(model).map_err(|error| model.place.blame(error))
    }

    pub fn into_texts(self) -> BTreeMap<String, String> {
        self.files.into_iter().map(|(file, script)| (file, script.text)).collect()
    }

    fn add(&mut self, NamedModel { name, place }: &NamedModel) -> Result<ModelName, PlanError> {
        let path = place.resolve(name.id())?;
        let path = path::absolute(&path).map_err(|error| unreadable(&path, &error))?;
        // Two layers can mean different files by one relative name. The later one then goes by its whole path.
        let is_taken = self.files.get(name.id()).is_some_and(|script| script.path != path);
        let name =
            if is_taken { ModelName::script(&path.to_string_lossy())? } else { name.clone() };
        if !self.files.contains_key(name.id()) {
            let text = read_text(&path)?;
            self.bytes += text.len();
            plan::script_bytes(self.bytes)?;
            self.files.insert(name.id().to_owned(), Script { path, text });
        }
        Ok(name)
    }
}
