//! Copies in the objects that a repository would else only borrow.

use std::collections::HashSet;

use super::{differences, id, oid};
use crate::{Bare, GitError, ObjectId};

impl Bare {
    /// Makes the repository own all that `commit` has beyond its parent. Git writes no object that the lender happens
    /// to have, and the lender keeps none that its refs do not reach.
    pub async fn own(&self, commit: &ObjectId) -> Result<(), GitError> {
        if self.borrowed.objects.is_none() {
            return Ok(());
        }
        let (commit, own) = (commit.clone(), self.own_objects.clone());
        self.with_objects(move |objects| {
            let parent = id(objects.find_commit(oid(&commit)?)?.parent_id(0)?);
            let mut pairs = vec![[None, Some(oid(&commit)?)]];
            let files = differences(objects, &parent, &commit, |trees| pairs.push(trees))?;
            pairs.extend(files.into_values());
            let moved: HashSet<_> = pairs.iter().filter_map(|[old, _]| *old).collect();
            let news = pairs.iter().filter_map(|[_, new]| new.filter(|it| !moved.contains(it)));
            own.lend(|own| {
                let (all, own) = (objects.odb()?, own.odb()?);
                // A submodule's commit is in neither.
                for object in news.rev().filter(|it| !own.exists(*it) && all.exists(*it)) {
                    let object = all.read(object)?;
                    own.write(object.kind(), object.data())?;
                }
                Ok(())
            })
        })
        .await
    }
}
