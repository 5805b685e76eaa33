//! Putting a stored result in place of a run.

use std::collections::BTreeSet;

use gates_host::activity::{parent, prefixes};

use super::fetch::Fetch;
use super::lookup::{Hit, Lookup, Miss, OutputsInPlace};
use super::observed::Observed;
use super::reason::{HitReason, NotRestored};
use super::staged::Staged;
use super::state::{Key, State};
use super::store;
use super::{GateResult, Needs};

use crate::declared::output_set;
use crate::listing::{FileDigests, is_folder};
use gates_exec::remote::Remote;
use gates_exec::step::Context;

impl GateResult<'_> {
    /// Turns a miss into a hit, if a store has the result and it can be put in place.
    pub fn restore(&self, context: &Context, remote: &Remote, mut miss: Miss) -> Lookup {
        if let (Some(key), Some(in_place)) = (&mut miss.key, &miss.in_place) {
            match self.try_to_restore(context, remote, key, in_place) {
                Ok(Some(hit)) => return Lookup::Hit(Box::new(hit)),
                Ok(None) => {}
                Err(why) => miss.not_restored = Some(why),
            }
        }
        Lookup::Miss(Box::new(miss))
    }

    /// For `xtask plan`.
    pub(super) fn is_in_local_store(&self, key: &mut Key) -> bool {
        let Ok(outputs) = output_set(self.scope, self.gate()) else {
            return false;
        };

        self.reads_index(self.index).local().iter().any(|observed| {
            self.key_builder(Needs::AsFound)
                .set_reads(key, self.index, observed)
                .is_ok()
                && store::is_local(self.results.home, &key.text, &outputs)
                && self
                    .later_user_of(&observed.extras, |job| self.reads_index(job).local())
                    .is_none()
        })
    }

    fn try_to_restore(
        &self,
        context: &Context,
        remote: &Remote,
        key: &mut Key,
        in_place: &OutputsInPlace,
    ) -> Result<Option<Hit>, NotRestored> {
        let index = self.reads_index(self.index);
        let local = index.local();
        let only_remote = std::iter::once_with(|| index.remote(context, remote))
            .flatten()
            .filter(|list| !local.contains(list));
        let lists_of = |job: usize| {
            [
                self.reads_index(job).local(),
                self.reads_index(job).remote(context, remote),
            ]
            .concat()
        };

        let mut refusal = None;
        for observed in local.iter().cloned().chain(only_remote) {
            if self
                .key_builder(Needs::AsFound)
                .set_reads(key, self.index, &observed)
                .is_err()
            {
                continue;
            }

            if let Some(later) = self.later_user_of(&observed.extras, lists_of) {
                if store::is_local(self.results.home, &key.text, &in_place.set) {
                    refusal = Some(NotRestored::NeededBy(later));
                }
                continue;
            }

            let present = in_place.now.digests();
            let fetch = Fetch {
                context,
                remote,
                key: &key.text,
                outputs: &in_place.set,
                present: &present,
            };
            if let Some(staged) = fetch.run() {
                return self
                    .put_in_place(context, &staged, key, observed, in_place, &present)
                    .map(Some);
            }
        }

        refusal.map_or(Ok(None), Err)
    }

    fn put_in_place(
        &self,
        context: &Context,
        staged: &Staged,
        key: &Key,
        observed: Observed,
        in_place: &OutputsInPlace,
        present: &FileDigests,
    ) -> Result<Hit, NotRestored> {
        let records = &self.results.records;
        let gate = &self.job().label.gate;
        let may_replace = |name: &str, digest: Option<&String>| {
            records.has_made(gate, name)
                && digest.is_none_or(|digest| in_place.last_written.get(name) == Some(digest))
        };

        let wanted = staged.manifest.outputs.keys();
        let folders = BTreeSet::from_iter(wanted.flat_map(|name| prefixes(parent(name))));
        let new_folders = folders
            .into_iter()
            .filter(|folder| !context.root().join(folder).exists());
        let new_folders = new_folders.map(str::to_owned).collect();

        staged.put_in_place(context, &in_place.set, present, &may_replace)?;

        let files = staged
            .manifest
            .outputs
            .iter()
            .filter(|(_, digest)| !is_folder(digest));
        records.add_restored(
            &self.job().label,
            &key.fingerprint,
            files.map(|(name, _)| name),
            new_folders,
        )?;

        let (_, outputs) = self.outputs().map_err(|_| NotRestored::Incomplete)?;
        if outputs.digests() != staged.manifest.outputs {
            return Err(NotRestored::Incomplete);
        }

        let mut key_builder = self.key_builder(Needs::Afresh);
        let mut after = key_builder
            .declared_key(self.index, self.image)
            .map_err(|_| NotRestored::InputsChanged)?;
        key_builder
            .set_reads(&mut after, self.index, &observed)
            .map_err(|_| NotRestored::InputsChanged)?;
        if after.text != key.text || after.stamps != key.stamps {
            return Err(NotRestored::InputsChanged);
        }

        self.reads_index(self.index).add_local(&observed)?;
        let state = State {
            captures: staged.manifest.captures.clone(),
            observed,
            ..State::default()
        };
        let provenance = state.provenance(key);
        let captures = state.captures.clone();
        self.results
            .states
            .write_pass(self.index, state, key, &outputs)?;
        Ok(Hit {
            reason: HitReason::Restored(staged.from),
            captures,
            unchanged: None,
            partial: false,
            provenance,
        })
    }
}
