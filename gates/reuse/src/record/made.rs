//! Which of the files that were written during a run are the gate's.
//!
//! Nothing says who wrote a file. The user may have saved it, or a gate beside this one.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use gates_host::activity::{Access, join, parent, prefixes};
use gates_host::parallel;
use gates_host::stamp::{Kind, Stamp};
use gates_host::survey::{BUILD_MARKERS, Span, Survey};

use super::gate::GateContext;
use super::ledger::{Claims, Ledger};
use super::make_targets::MakeTargets;
use super::names::{self, file_name, is_within};
use super::stored::{Made, Record, stamp_id};
use crate::contents::is_outside;
use crate::mentions::mentions;

/// What a run has made or changed.
#[derive(Default)]
pub(super) struct Work {
    pub files: BTreeMap<String, (Stamp, Made)>,
    pub folders: BTreeSet<String>,
    pub kept: BTreeSet<String>,
    pub doubtful: BTreeSet<String>,
    pub has_unusable_name: bool,
}

/// How sure it is that the gate has made a file.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Gate,
    /// It appeared during the run, and looks like something that a build leaves.
    Doubtful,
    User,
}

/// What tells the gate's files from the user's.
struct Evidence<'a> {
    gate: &'a GateContext<'a>,
    survey: &'a Survey,
    ledger: &'a Ledger,
    record: &'a Record,
    span: &'a Span,
    claims: &'a Claims,
    /// The names that the gate had made before they were taken away.
    taken: &'a HashSet<String>,
    /// Sorted.
    written: &'a [(&'a String, &'a Access)],
    descriptions: OnceCell<Vec<u8>>,
    targets: OnceCell<MakeTargets>,
    stems: OnceCell<HashSet<String>>,
}

/// `taken` are the names that the gate had made before they were taken away.
pub(super) fn find_work(
    gate: &GateContext,
    survey: &Survey,
    ledger: &Ledger,
    id: usize,
    span: &Span,
    taken: &HashSet<String>,
) -> Work {
    let Some(claims) = ledger.claims.get(&gate.index) else {
        return Work::default();
    };

    let mut written = Vec::from_iter(span.accesses.iter().filter(|(_, access)| access.written));
    written
        .retain(|(name, _)| !survey.tracked().contains(*name) && !survey.is_in_cache(parent(name)));
    written.sort_by_key(|(name, _)| *name);
    let stamps = parallel(&written, |(name, _)| {
        Stamp::of(&gate.root().join(name)).ok()
    });

    let mut work = Work {
        kept: used_caches(gate, survey, span),
        ..Work::default()
    };
    let evidence = Evidence {
        gate,
        survey,
        ledger,
        record: &ledger.records[id],
        span,
        claims,
        taken,
        written: &written,
        descriptions: OnceCell::new(),
        targets: OnceCell::new(),
        stems: OnceCell::new(),
    };
    for (&(name, access), stamp) in written.iter().zip(stamps) {
        if let Some(stamp) = stamp {
            evidence.add(&mut work, id, name, access, stamp);
        }
    }
    work
}

/// A tool that has used its cache need not have read all that it needs.
fn used_caches(gate: &GateContext, survey: &Survey, span: &Span) -> BTreeSet<String> {
    let mut names = Vec::from_iter(span.accesses.keys().map(String::as_str));
    let mut commands = gate.fingerprint.commands.iter();
    if commands.any(|command| command.name() == "cargo") {
        names.push("target");
    }

    let caches = names
        .into_iter()
        .filter_map(|name| survey.cache_around(name));
    caches.map(str::to_owned).collect()
}

impl Evidence<'_> {
    fn add(&self, work: &mut Work, id: usize, name: &String, access: &Access, stamp: Stamp) {
        let Evidence {
            gate,
            ledger,
            record,
            ..
        } = self;
        if prefixes(parent(name)).any(|above| work.kept.contains(above)) || ledger.is_kept(name) {
            return;
        }
        if gates_host::files::is_lossy(name) || gate.secrets.mask_text(name) != *name {
            work.has_unusable_name = true;
            return;
        }

        let earlier = record.made.get(name);
        let contest = match earlier {
            Some(made) if !made.contested => Ordering::Greater,
            _ => self.contest(name, access),
        };
        let is_anothers = ledger.left_by(name, &stamp).any(|other| other != id);
        if contest == Ordering::Less || (is_anothers && contest != Ordering::Equal) {
            return;
        }

        let is_folder = stamp.kind == Kind::Folder;
        if gate.records.is_in_keep(name) || (is_folder && is_tagged(gate, name)) {
            work.kept.insert(name.clone());
            return;
        }

        match self.origin(work, name, access) {
            Origin::User => return,
            Origin::Doubtful => _ = work.doubtful.insert(name.clone()),
            Origin::Gate => {}
        }
        if is_folder {
            work.folders.insert(name.clone());
            return;
        }

        let is_of_another_gate = ledger
            .makers(name)
            .any(|(other, made)| !made.changed && ledger.records[other].gate != record.gate);
        let made = Made {
            stamp: stamp_id(&stamp),
            changed: is_of_another_gate
                && contest != Ordering::Equal
                && earlier.is_none_or(|made| made.changed),
            twice: self.taken.contains(name) || earlier.is_some_and(|made| made.twice),
            contested: contest == Ordering::Equal,
            redo: false,
        };
        work.files.insert(name.clone(), (stamp, made));
    }

    fn origin(&self, work: &Work, name: &str, access: &Access) -> Origin {
        let root = self.gate.root();
        let is_built =
            || !access.is_folder && (names::is_build_note(name) || names::is_built(root, name));
        if self.gate.kind.is_in_snapshot || self.ledger.is_made(name) {
            return Origin::Gate;
        }

        // What was written in place may have been added to, and may still hold the user's data.
        if !access.is_folder && (access.read_first || !(access.created || is_built())) {
            return Origin::User;
        }

        let is_in_gates_folder =
            work.folders.contains(parent(name)) || self.ledger.has_folder(parent(name));
        if is_in_gates_folder || self.gate.declares(name) {
            return Origin::Gate;
        }
        if is_outside(name) || name.starts_with("../") {
            if access.is_folder && self.is_named(name) {
                return Origin::Gate;
            }
            if !self.works_in(parent(name)) {
                return Origin::User;
            }
        }
        if access.is_new && self.is_of_a_compile(name) {
            return Origin::Gate;
        }

        // The user could commit it. An editor saves a source just as a generator would write it.
        let is_ignored = self.survey.is_ignored(name, access.is_folder);
        if !is_ignored
            && !access.is_folder
            && !is_built()
            && (!access.is_new || (names::is_code(name) && !self.is_target(name)))
        {
            return Origin::User;
        }

        // It has only been renamed, so it holds what was there before the run.
        if names::born(&root.join(name)).is_some_and(|born| born < self.record.started) {
            return Origin::User;
        }

        let is_usual = access.is_folder && ["build", "__pycache__"].contains(&file_name(name));
        if is_usual
            || self.taken.contains(name)
            || self.is_named(name)
            || self.is_target(name)
            || self.is_mentioned(name)
        {
            return Origin::Gate;
        }

        let is_left_by_builds = is_ignored
            && access.is_new
            && self.survey.is_beside_sources(name)
            && !names::is_an_editors(name, access.is_folder);
        let is_configured = || {
            BUILD_MARKERS.iter().any(|marker| {
                self.span
                    .accesses
                    .get(&join(parent(name), marker))
                    .is_some_and(|marker| marker.created)
            })
        };
        if is_left_by_builds
            || (access.is_new && is_configured())
            || is_built()
            || (access.is_folder && self.holds_a_build(name))
        {
            Origin::Doubtful
        } else {
            Origin::User
        }
    }

    /// For a folder of the repository above the root, where other projects build too.
    fn works_in(&self, folder: &str) -> bool {
        self.survey.has_tracked_files(folder)
            && (self.is_named(folder)
                || self.read_files().iter().any(|name| parent(name) == folder))
    }

    /// A build system's own file, or an object with the name of a source.
    fn is_of_a_compile(&self, name: &str) -> bool {
        let stems = self.stems.get_or_init(|| {
            let files = self.survey.files().iter().chain(self.survey.tracked());
            files
                .filter(|name| names::is_unit(name))
                .map(|name| names::stem(name).to_owned())
                .collect()
        });
        let is_beside_sources = self.survey.is_beside_sources(name) || name.starts_with("../");
        let has_a_source = (names::is_object(name) || names::is_depfile(name))
            && stems.contains(names::stem(name));
        is_beside_sources
            && (has_a_source || names::is_build_marker(name) || file_name(name) == "CMakeFiles")
    }

    /// Whether the gate names it, or something in it.
    fn is_named(&self, name: &str) -> bool {
        let from_here = self.claims.0.range(name.to_owned()..);
        from_here
            .take_while(|named| named.starts_with(name))
            .any(|named| is_within(named, name))
    }

    /// The project's files that the gate has read, or may have.
    fn read_files(&self) -> BTreeSet<&String> {
        let opened = self
            .span
            .accesses
            .iter()
            .filter(|(_, access)| access.was_used() && !access.written);

        let mut read = BTreeSet::from_iter(opened.map(|(name, _)| name));
        read.extend(self.record.reads.keys());
        if !self.span.saw_reads {
            read.extend(self.survey.files());
        }
        read.retain(|name| !self.ledger.is_made(name));
        read
    }

    fn is_mentioned(&self, name: &str) -> bool {
        let text = self
            .descriptions
            .get_or_init(|| self.gate.descriptions(self.read_files().into_iter()));
        mentions(text, file_name(name))
    }

    fn is_target(&self, name: &str) -> bool {
        let targets = self.targets.get_or_init(|| {
            let makefiles = self
                .read_files()
                .into_iter()
                .filter(|name| names::is_makefile(name));
            MakeTargets::of(self.gate, self.survey, makefiles.collect())
        });
        targets.has(self.gate.root(), name)
    }

    fn holds_a_build(&self, folder: &str) -> bool {
        let first = self
            .written
            .partition_point(|(name, _)| **name < format!("{folder}/"));
        let mut inside = self.written[first..]
            .iter()
            .take_while(|(name, _)| is_within(name, folder));
        inside.any(|(name, _)| names::is_of_a_build(name))
    }

    /// How the gate's claim to a file compares with the best of the gates that ran beside it.
    fn contest(&self, name: &str, access: &Access) -> Ordering {
        let rivals = self
            .span
            .beside
            .iter()
            .filter_map(|job| self.ledger.claims.get(job));
        match rivals.map(|claims| claims.strength(name)).max() {
            Some(best) if !access.written_alone => self.claims.strength(name).cmp(&best),
            _ => Ordering::Greater,
        }
    }
}

/// Meson tags its build folders too.
fn is_tagged(gate: &GateContext, folder: &str) -> bool {
    let holds = |name: &str| gate.root().join(folder).join(name).exists();
    holds("CACHEDIR.TAG") && !BUILD_MARKERS.into_iter().any(holds)
}

/// After a run that was killed at some time after `since`, takes what it has evidently made. The
/// user may have worked here since, so nothing is taken for unchanged.
pub(super) fn adopt_after_kill(
    gate: &GateContext,
    survey: &Survey,
    record: &mut Record,
    since: i64,
) {
    /// What appeared later than this, and is named by no command, is not the run's.
    const SOON: i64 = 600 * 1_000_000_000;

    let named = gate.named_paths();
    let untracked = survey
        .files()
        .iter()
        .chain(survey.ignored_trees())
        .chain(&named);
    for name in untracked.filter(|name| !survey.tracked().contains(*name) && !is_outside(name)) {
        let path = gate.root().join(name);
        let age = names::born(&path).map_or(-1, |born| born - since);
        if age < 0 || (age > SOON && !named.contains(name)) || names::is_hidden(name) {
            continue;
        }

        if path.is_dir() {
            if named.contains(name) || names::looks_like_a_build_folder(gate.root(), name) {
                record.folders.insert(name.clone());
            }
        } else if gate.declares(name)
            || names::is_build_note(name)
            || names::is_built(gate.root(), name)
        {
            record.made.entry(name.clone()).or_default();
        }
    }

    record.must_clean = Some(super::Reason::Unfinished);
    record.must_sweep = true;
}

/// What only may be the gate's, and has been changed between its runs, is the user's.
pub(super) fn forget_taken_over(gate: &GateContext, ledger: &mut Ledger, id: usize) {
    let record = &ledger.records[id];
    let is_altered = |name: &String| {
        let stamp = Stamp::of(&gate.root().join(name));
        stamp.is_ok_and(|stamp| ledger.left_by(name, &stamp).next().is_none())
    };

    let mut taken_over = Vec::from_iter(record.doubtful.iter().cloned());
    taken_over.retain(|top| {
        let mut files = record
            .made
            .range(top.clone()..)
            .map(|(name, _)| name)
            .take_while(|name| name.starts_with(top));
        files.any(|name| is_within(name, top) && is_altered(name))
            && !names::is_built(gate.root(), top)
            && !names::is_build_note(top)
    });
    for top in taken_over {
        ledger.records[id].forget(&top);
    }
}
