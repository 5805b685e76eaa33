//! What is done to the checkout for a whole run, before its first gate and after its last.

use std::collections::BTreeMap;
use std::io;

use gates_host::process::Owner;
use gates_host::scratch::Scratch;
use gates_host::survey::Survey;
use gates_host::{files, lock};

use super::apply::{Cleaning, Fate, Trashed};
use super::cleaning::Cleaner;
use super::records::Records;
use super::stored::Record;

impl Records<'_> {
    pub(super) fn apply(
        &self,
        survey: &mut Survey,
        cleaning: Cleaning,
        scratch: &Scratch,
        owner: &Owner,
    ) -> io::Result<()> {
        let paths = cleaning
            .files
            .iter()
            .map(|(path, _)| path)
            .chain(&cleaning.folders);
        let names = Vec::from_iter(paths.map(|path| files::slashed(path)));

        let cleaned =
            lock(&self.trash).clean(cleaning, self.root(), self.home, scratch, &owner.cancel);
        survey.forget_if_gone(&names);
        cleaned
    }

    /// Takes away the files that two gates claim, since they ran side by side. If there are any, the
    /// gates must now run one at a time, which shows whose they are.
    pub fn settle_contests(&self, scratch: &Scratch, owner: &Owner) -> io::Result<bool> {
        let marker = self.contest_marker();
        if !marker.exists() {
            return Ok(false);
        }

        self.with_checkout(owner, |survey, ledger| {
            let mut contested = BTreeMap::new();
            for (id, record) in ledger.records.iter().enumerate() {
                let names = record.made.iter().filter(|(_, made)| made.contested);
                contested.extend(names.map(|(name, _)| (name.clone(), id)));
            }

            let mut cleaner = Cleaner::new(self, survey, ledger, false);
            for (name, id) in &contested {
                cleaner.take_even_if_shared(*id, name, false);
            }
            let cleaning = cleaner.cleaning;

            for id in 0..ledger.records.len() {
                let record = &mut ledger.records[id];
                let lost = Vec::from_iter(
                    record
                        .made
                        .extract_if(.., |name, _| contested.contains_key(name)),
                );
                if let Some((name, _)) = lost.into_iter().next() {
                    record.must_clean = Some(super::Reason::Contested(name));
                    ledger.save(id)?;
                }
            }

            let has_contests = !cleaning.files.is_empty();
            self.apply(survey, cleaning, scratch, owner)?;
            files::remove(&marker)?;
            Ok(has_contests)
        })
    }

    pub(super) fn contest_marker(&self) -> std::path::PathBuf {
        self.home.checkout(self.root()).join("contested")
    }

    /// In a snapshot or a mirror no file is the user's. So all goes that no gate of this run accounts for, and
    /// with `force` all that git does not track.
    pub fn sweep_snapshot(&self, force: bool, scratch: &Scratch, owner: &Owner) -> io::Result<()> {
        self.with_checkout(owner, |survey, ledger| {
            for id in 0..ledger.records.len() {
                let record = &mut ledger.records[id];
                if force || !self.outlasts_sweep(record) {
                    record.made.clear();
                    record.kept.clear();
                    record.folders.clear();
                    record.must_clean = Some(super::Reason::NoRecord);
                    ledger.save(id)?;
                }
            }

            let mut cleaner = Cleaner::new(self, survey, ledger, true);
            cleaner.spares_caches = !force;
            let mirrored = self.plan.request.handover.mirrored.as_ref();
            let is_sent = |name: &str| mirrored.is_some_and(|it| it.files.contains(name));
            let stays = |name: &str| is_sent(name) || survey.has_tracked_files(name);
            cleaner.sweep("", |name| (!stays(name)).then_some(Fate::Delete))?;
            let cleaning = cleaner.cleaning;
            self.apply(survey, cleaning, scratch, owner)
        })
    }

    fn outlasts_sweep(&self, record: &Record) -> bool {
        let request = &self.plan.request;
        let mut jobs = self.plan.jobs.iter();

        match &request.handover.mirrored {
            // As in the user's own checkout, the other gates' builds stay.
            Some(mirrored) if mirrored.is_working_tree => {
                jobs.any(|job| job.label.gate == record.gate && !self.plan.gate(job).is_task)
            }
            _ => jobs.any(|job| {
                let comes_later = request.left_out.contains(&job.label)
                    && !request.in_other_places.contains(&job.label);
                (job.runs() || comes_later) && record.is_of(&job.label)
            }),
        }
    }

    /// What is left in the trash of the files that this run has put there.
    pub fn close(&self, has_failed: bool, scratch: &Scratch) -> Option<Trashed> {
        let mut trash = std::mem::take(&mut *lock(&self.trash));
        trash.put_back(self.root(), has_failed, scratch);
        trash.close(self.root(), |name| self.ledger().is_made(name))
    }
}
