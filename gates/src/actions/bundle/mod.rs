//! The `bundle` action: copies in the libraries that the binaries of a folder need.

mod binary;
mod system;

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use self::binary::Binary;
use crate::config::{Bundle, Templated};
use crate::eval::Cuda;
use crate::host::{Os, files, glob};
use crate::shell::{Copier, Links};
use crate::step::{Context, Failure};

/// A binary in the package.
struct Member {
    path: PathBuf,
    /// Where it came from, which is what its `$ORIGIN` meant.
    origin: PathBuf,
    /// The RPATH of those that need it, which the loader tries for it too.
    inherited: Vec<PathBuf>,
    /// One of those reaches the package's folder.
    inherits_neighbours: bool,
    binary: Binary,
}

struct Bundler<'a> {
    context: &'a Context<'a>,
    dir: PathBuf,
    search: Vec<PathBuf>,
    /// The name under which each real file is stored.
    stored: BTreeMap<PathBuf, String>,
    pending: VecDeque<Member>,
}

fn from_origin(folders: &[String], origin: &Path) -> Vec<PathBuf> {
    folders
        .iter()
        .map(|folder| files::normalize(Path::new(&folder.replace("$ORIGIN", &files::slashed(origin)))))
        .filter(|folder| folder.is_absolute())
        .collect()
}

/// Windows finds a DLL in any case.
fn find_in(folder: &Path, name: &str, is_pe: bool) -> Option<PathBuf> {
    let any_case = || {
        files::list(folder)
            .ok()?
            .into_iter()
            .find(|entry| entry.file_name().eq_ignore_ascii_case(name))
            .map(|entry| entry.path())
    };
    Some(folder.join(name)).filter(|path| path.is_file()).or_else(|| is_pe.then(any_case)?)
}

pub(super) fn run(context: &Context, bundle: &Bundle) -> Result<(), Failure> {
    let scope = context.scope;
    let list = |key: &Option<Templated>| scope.optional_texts(key.as_ref());
    let mut search: Vec<PathBuf> =
        list(&bundle.search)?.iter().map(|folder| files::normalize(&scope.dir().join(folder))).collect();
    let toolkit = if let Cuda::Found { root, .. } = &scope.facts().cuda {
        Some(root.as_str())
    } else {
        context.env.text("CUDA_PATH").or(context.env.text("CUDA_HOME"))
    };
    let targets = format!("targets/{}-linux/lib", scope.facts().arch);
    search.extend(
        toolkit
            .iter()
            .flat_map(|root| ["lib64", &targets, "lib", "bin", "bin/x64"].map(|folder| Path::new(root).join(folder))),
    );
    let matcher = |text: &str| {
        glob::compile(&text.to_lowercase())
            .map(|glob| glob.compile_matcher())
            .map_err(|error| Failure::Error(error.to_string()))
    };
    let excluded = list(&bundle.exclude)?.iter().map(|text| matcher(text)).collect::<Result<Vec<_>, _>>()?;

    let mut bundler = Bundler {
        context,
        dir: files::canonical(&scope.path(&bundle.dir)?)?,
        search,
        stored: BTreeMap::new(),
        pending: VecDeque::new(),
    };
    files::walk(&bundler.dir.clone(), &mut |path, meta| {
        if meta.is_file() { bundler.admit(path, path, None) } else { Ok(()) }
    })?;
    if bundler.pending.is_empty() {
        return Err(Failure::Error(format!("{} holds no program and no library", context.shown(&bundler.dir))));
    }
    let mut missing = Vec::new();
    for wanted in list(&bundle.also)? {
        let path = scope.dir().join(&wanted);
        let (folders, name) = match (wanted.contains('/'), path.parent(), path.file_name()) {
            (true, Some(folder), Some(name)) => (vec![folder.to_owned()], matcher(&name.to_string_lossy())?),
            _ => (
                [
                    vec![bundler.dir.clone()],
                    bundler.search.clone(),
                    system::folders(scope.facts().os == Os::Windows, &context.env),
                ]
                .concat(),
                matcher(&wanted)?,
            ),
        };
        let in_folder = |folder: &PathBuf| {
            files::list(folder)
                .unwrap_or_default()
                .into_iter()
                .filter(|entry| name.is_match(entry.file_name().to_ascii_lowercase()))
                .collect::<Vec<_>>()
        };
        match folders.iter().map(in_folder).find(|found| !found.is_empty()) {
            Some(found) => found
                .iter()
                .try_for_each(|entry| bundler.bring(&entry.path(), &entry.file_name().to_string_lossy(), None))?,
            None => missing.push(format!("{wanted} (named in `also`)")),
        }
    }
    while let Some(member) = bundler.pending.pop_front() {
        let is_left_out = |name: &&String| {
            system::provides(name, member.binary.is_pe)
                || excluded.iter().any(|glob| glob.is_match(name.to_lowercase()))
        };
        for name in member.binary.needs.iter().filter(|name| !is_left_out(name)) {
            if !bundler.satisfy(&member, name)? {
                missing.push(format!("{name} (needed by {})", files::shown(&member.path, &bundler.dir)));
            }
        }
    }
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Failure::Error(format!(
            "cannot find {}; add its folder to `search`, or its name to `exclude`",
            missing.join(", ")
        ))),
    }
}

impl Bundler<'_> {
    fn admit(&mut self, path: &Path, source: &Path, user: Option<&Member>) -> std::io::Result<()> {
        self.context.cancel().check()?;
        let Some(binary) = binary::read(path)? else { return Ok(()) };
        let inherited = user
            .map(|user| [from_origin(&user.binary.rpath, &user.origin), user.inherited.clone()].concat())
            .unwrap_or_default();
        let inherits_neighbours = user.is_some_and(|user| {
            user.inherits_neighbours || self.reachable(user, &user.binary.rpath).contains(&self.dir)
        });
        self.pending.push_back(Member {
            path: path.to_owned(),
            origin: source.with_file_name(""),
            inherited,
            inherits_neighbours,
            binary,
        });
        Ok(())
    }

    /// The folders of the package that a run path reaches wherever the package is unpacked.
    fn reachable(&self, member: &Member, run_path: &[String]) -> Vec<PathBuf> {
        let relative: Vec<String> = run_path.iter().filter(|folder| folder.starts_with("$ORIGIN")).cloned().collect();
        from_origin(&relative, &member.path.with_file_name(""))
            .into_iter()
            .filter(|folder| folder.starts_with(&self.dir))
            .collect()
    }

    /// Says whether the library is in the package now.
    fn satisfy(&mut self, member: &Member, name: &str) -> Result<bool, Failure> {
        let Binary { is_pe, machine, rpath, runpath, .. } = &member.binary;
        if name.contains(['/', '\\']) {
            return Err(Failure::Error(format!(
                "{} names {name} by its path, so no copy would be used; give that library a SONAME",
                self.context.shown(&member.path)
            )));
        }
        // A RUNPATH turns every RPATH off.
        let mut reachable = if *is_pe {
            vec![member.path.with_file_name(""), self.dir.clone()]
        } else {
            self.reachable(member, if runpath.is_empty() { rpath } else { runpath })
        };
        reachable.extend((runpath.is_empty() && member.inherits_neighbours).then(|| self.dir.clone()));
        if reachable.iter().any(|folder| find_in(folder, name, *is_pe).is_some()) {
            return Ok(true);
        }
        if find_in(&self.dir, name, *is_pe).is_none() {
            let first = if runpath.is_empty() {
                [from_origin(rpath, &member.origin), member.inherited.clone()].concat()
            } else {
                Vec::new()
            };
            let system = system::folders(*is_pe, &self.context.env);
            let folders = [
                first,
                self.search.clone(),
                from_origin(runpath, &member.origin),
                Vec::from_iter(is_pe.then(|| member.origin.clone())),
                system.clone(),
            ]
            .concat();
            let fits = |path: &PathBuf| {
                binary::read(path).is_ok_and(|found| found.is_some_and(|found| found.machine == *machine))
            };
            match folders.iter().filter_map(|folder| find_in(folder, name, *is_pe)).find(fits) {
                Some(found)
                    if *is_pe
                        && system.iter().any(|folder| found.starts_with(folder))
                        && !system::is_redistributable(name) =>
                {
                    return Ok(true);
                }
                Some(found) => self.bring(&found, name, Some(member))?,
                None => return Ok(false),
            }
        }
        if !reachable.contains(&self.dir) {
            let user = files::shown(&member.path, &self.dir);
            self.context.events.warn(format!("once unpacked, {user} will not find {name}: its run path lacks $ORIGIN (in CMake, set CMAKE_BUILD_RPATH)"));
        }
        Ok(true)
    }

    fn bring(&mut self, source: &Path, name: &str, user: Option<&Member>) -> Result<(), Failure> {
        let (real, path) = (files::canonical(source)?, self.dir.join(name));
        if path.exists() {
            return Ok(());
        }
        if let Some(first) = self.stored.get(&real).filter(|_| Os::HERE == Os::Linux) {
            return Ok(files::symlink(first.as_ref(), &path)?);
        }
        Copier { context: self.context, links: Links::Follow, keep_times: false }.copy(&real, &path)?;
        self.context.say(&format!("{name} <- {}", self.context.shown(source)));
        self.stored.insert(real, name.to_owned());
        Ok(self.admit(&path, source, user)?)
    }
}
