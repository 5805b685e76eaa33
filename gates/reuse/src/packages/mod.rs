//! What is installed on the host: the system's packages, conda's and Python's, and the programs in
//! PATH's other folders. No program is started to find them.

mod path;
mod python;
mod survey;
pub(crate) mod system;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use gates_config::eval::{Input, Inputs, Scope};
use gates_host::cancel::CancelToken;
use gates_host::env::Env;
use gates_host::store::Home;
use gates_host::{hash, lock};
use tracing::debug;

use self::python::PythonSettings;
use self::survey::{Survey, Witnesses};
use crate::listing::FileHashes;

/// An install changes some folder, which is noticed at once. A file that is rewritten in place is
/// noticed after this long.
const LONGEST_REUSE: Duration = Duration::from_secs(1);

/// Looks at the host once for all the gates and cells of a run that see the same of it.
pub(crate) struct Packages {
    home: PathBuf,
    tmp: PathBuf,
    known: Mutex<BTreeMap<View, Installed>>,
}

/// All that decides which packages a command sees.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct View {
    /// The host's folders on PATH, in order.
    path: Vec<PathBuf>,
    conda_prefix: Option<PathBuf>,
    python: PythonSettings,
}

struct Installed {
    inputs: Inputs,
    witnesses: Witnesses,
    taken: Instant,
}

impl Installed {
    fn is_current(&self) -> bool {
        self.taken.elapsed() < LONGEST_REUSE && self.witnesses.are_unchanged()
    }
}

impl Packages {
    pub fn new(home: &Home) -> Packages {
        Packages {
            home: home.path().to_owned(),
            tmp: home.tmp(),
            known: Mutex::default(),
        }
    }

    /// What programs see in any of these environments. `scope` is the run's.
    pub fn of(
        &self,
        scope: &Scope,
        environments: &[&Env],
        hashes: &FileHashes,
        cancel: &CancelToken,
    ) -> io::Result<Inputs> {
        let views = BTreeSet::from_iter(environments.iter().map(|env| self.view(scope, env)));

        let mut digests: BTreeMap<Input, BTreeSet<String>> = BTreeMap::new();
        let mut known = lock(&self.known);
        for view in views {
            if !known.get(&view).is_some_and(Installed::is_current) {
                known.insert(view.clone(), self.look(&view, hashes, cancel)?);
            }

            for (input, digest) in &known[&view].inputs.0 {
                digests
                    .entry(input.clone())
                    .or_default()
                    .insert(digest.clone());
            }
        }

        let joined = digests
            .into_iter()
            .map(|(input, digests)| (input, hash::of_texts(digests)));
        Ok(Inputs(joined.collect()))
    }

    fn view(&self, scope: &Scope, env: &Env) -> View {
        let mut path = env.folders("PATH");
        path.retain(|folder| self.is_outside(folder, scope) || is_activated(folder, scope));
        path::drop_foreign_folders(&mut path, env);

        let mut python = PythonSettings::of(env, scope.checkout());
        python.path.retain(|folder| self.is_outside(folder, scope));

        View {
            path,
            conda_prefix: env.get("CONDA_PREFIX").map(PathBuf::from),
            python,
        }
    }

    fn is_outside(&self, folder: &Path, scope: &Scope) -> bool {
        let own = [scope.root(), scope.checkout(), &self.tmp];
        folder.is_absolute() && !own.iter().any(|own| folder.starts_with(own))
    }

    fn look(
        &self,
        view: &View,
        hashes: &FileHashes,
        cancel: &CancelToken,
    ) -> io::Result<Installed> {
        let taken = Instant::now();
        let mut survey = Survey::new(hashes, cancel);
        let mut inputs = BTreeMap::new();

        system::add_packages(&mut survey)?;
        inputs.insert(Input::SystemPackages, survey.take_digest()?);

        let prefixes = python::prefixes(&view.path, &view.python, &mut survey);
        for prefix in BTreeSet::from_iter(prefixes.iter().chain(&view.conda_prefix)) {
            add_conda_packages(prefix, &mut survey);
        }
        inputs.insert(Input::CondaPackages, survey.take_digest()?);

        python::add_packages(&prefixes, &view.python, &mut survey);
        inputs.insert(Input::PythonPackages, survey.take_digest()?);

        // The tools that xtask installs count by themselves, and gates write to its lasting folders.
        let folders = view
            .path
            .iter()
            .filter(|folder| !folder.starts_with(&self.home));
        path::add_programs(folders, &mut survey);
        inputs.insert(Input::PathPrograms, survey.take_digest()?);

        debug!(
            "the host's packages took {:.1?}, for the programs in {:?} and the Pythons in {prefixes:?}",
            taken.elapsed(),
            view.path
        );
        Ok(Installed {
            inputs: Inputs(inputs),
            witnesses: survey.into_witnesses(),
            taken,
        })
    }
}

/// Each package has a file there, named for its version and its build.
fn add_conda_packages(prefix: &Path, survey: &mut Survey) {
    for entry in survey.list(&prefix.join("conda-meta")) {
        if entry.name.ends_with(".json") {
            survey.add_name(entry.name);
        }
    }
}

/// Whether the folder has the programs of a virtual or conda environment that lies in the checkout,
/// and that the user has activated. A run in a snapshot uses that same one, so it is the host's.
pub(crate) fn is_activated(folder: &Path, scope: &Scope) -> bool {
    if !folder.starts_with(scope.checkout()) {
        return false;
    }

    let prefix = python::prefix_of(folder);
    scope.env().folders("PATH").iter().any(|own| own == folder)
        && (prefix.join("pyvenv.cfg").is_file() || prefix.join("conda-meta").is_dir())
}
