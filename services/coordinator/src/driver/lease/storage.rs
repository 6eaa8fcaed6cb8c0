//! Stores what a lease's worker sends: its transcript and its snapshots.

use withy_git::{Changes, ObjectId};
use withy_run::Warning;
use withy_system::{blocking, durable};

use super::Session;
use crate::failure::Failure;
use crate::machine::Input;
use crate::transcript::{self, Transcript};

impl Session {
    /// Returns the transcript to resume from, and whether it has lost entries that the agent's files reflect.
    pub(super) async fn open_transcript(&mut self) -> Result<(Vec<u8>, bool), Failure> {
        let Some(task) = self.assignment.job.task() else { return Ok((Vec::new(), false)) };
        let path = self.context.services.home.transcript(&self.assignment.spec.id, &task.id);
        let unusable =
            |error| Failure::broken(format!("could not open {}: {error}", path.display()));
        if let Some(landed) = self.assignment.recalled.as_ref().filter(|_| !path.exists()) {
            let earlier = transcript::read(
                &self.context.services.home.transcript(&self.assignment.spec.id, landed),
            )
            .await
            .map_err(unusable)?;
            let path = path.clone();
            blocking(move || durable::replace(&path, &earlier)).await.map_err(unusable)?;
        }
        let kept = transcript::mend(&path).await.map_err(unusable)?;
        let (transcript, stored) = Transcript::open(&path).await.map_err(unusable)?;
        let is_short =
            kept.is_some() || transcript.entries() < self.assignment.job.snapshot_entries as u64;
        if is_short {
            let kept = kept.map(|kept| kept.display().to_string());
            let warning = Warning::TranscriptDamaged { task: task.id.to_string(), kept };
            self.context.tell(Input::Warn(warning)).await;
        }
        self.transcript = Some(transcript);
        Ok((if self.assignment.job.has_agent() { stored } else { Vec::new() }, is_short))
    }

    /// A reply has been paid for, so it is synced at once. Other entries are synced with the next reply or snapshot.
    pub(super) async fn store_entry(
        &mut self,
        line: String,
        is_reply: bool,
    ) -> Result<(), Failure> {
        let transcript =
            self.transcript.as_mut().ok_or(Failure::lost("it sent a transcript for a check"))?;
        transcript.append(line).await.map_err(unstored)?;
        if is_reply {
            transcript.sync().await.map_err(unstored)?;
        }
        Ok(())
    }

    pub(super) async fn store_snapshot(&mut self, commit: ObjectId) -> Result<(), Failure> {
        let store = &self.context.store;
        let pack = self.pack.take();
        let bare = &store.bare;
        if let Some(pack) = &pack {
            bare.receive(pack).await?;
        }
        if commit != self.files {
            if bare.parent_of(&commit).await?.as_ref() != Some(&self.files) {
                return Err(Failure::lost(
                    "it named a snapshot that does not follow from its job's files",
                ));
            }
            // The first try removes any damaged object that had a new object's id, so receiving the pack again repairs it.
            if let Err(error) = bare.secure(&commit).await {
                bare.receive(&pack.ok_or(error)?).await?;
                bare.secure(&commit).await?;
            }
            let since = if store.is_withheld(&self.files) {
                &self.assignment.job.start
            } else {
                &self.files
            };
            let change = Changes { start: since.clone(), commit: commit.clone() };
            if !store.leaks(&change, &self.context.keys.kept_from_landing).await?.is_empty() {
                store.withhold(&commit).await?;
            }
        }
        if let Some(transcript) = &mut self.transcript {
            transcript.sync().await.map_err(unstored)?;
        }
        let paths = bare.changed_paths(&self.assignment.job.start, &commit).await?;
        let entries = self.transcript.as_ref().map_or(0, Transcript::entries);
        let snapshotted = Input::Snapshotted {
            lease: self.assignment.lease,
            commit: commit.clone(),
            entries,
            paths,
        };
        if !self.context.tell_and_store(snapshotted).await {
            return Err(Failure::lost("its run was stopped"));
        }
        self.files = commit;
        Ok(())
    }
}

fn unstored(error: std::io::Error) -> Failure {
    Failure::broken(format!("could not store the transcript: {error}"))
}
