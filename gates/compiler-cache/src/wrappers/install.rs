//! Making the folder of wrappers for a step.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gates_exec::step::{Context, Failure};
use gates_host::compilers::{HOST_COMPILERS, NVCC};
use gates_host::files::{self, At};
use gates_host::process;
use gates_host::store::InstallDir;
use gates_host::{Os, hash};
use tracing::debug;

use super::launcher::Launcher;
use super::{TABLE, Wrapped, stamp_of, wrapped_names};

impl Launcher {
    /// Keep the result while the step runs. A failure costs only a warning.
    pub fn put_wrappers_on_path(&self, context: &mut Context) -> Option<InstallDir> {
        match self.try_to_put_wrappers_on_path(context) {
            Ok(wrappers) => Some(wrappers),
            Err(failure) => {
                let warning = format!("the compilers are not wrapped: {failure}");
                context.events.warn(warning);
                None
            }
        }
    }

    fn try_to_put_wrappers_on_path(&self, context: &mut Context) -> Result<InstallDir, Failure> {
        let wrappers = self.wrappers_for(context)?;
        let name = format!("wrappers-{}", &wrappers.key[..16]);
        let folder = context.home.tools().join(name);

        let installed =
            context.install_once(
                &folder,
                &Path::is_dir,
                |folder| Ok(wrappers.create(folder)?),
            )?;
        context.env.prepend_path([installed.folder.join("bin")])?;
        Ok(installed)
    }

    fn wrappers_for(&self, context: &Context) -> io::Result<Wrappers> {
        let this_program = process::this_program()?;
        let mut hashed = vec![stamp_of(&this_program)?];

        let mut table = BTreeMap::new();
        for name in wrapped_names() {
            let Some(program) = program_to_wrap(context, name) else {
                continue;
            };

            hashed.push(stamp_of(&program)?);
            let launcher = self.program_for(name);
            table.insert(name, Wrapped { program, launcher });
        }

        let table_json = serde_json::to_vec(&table)?;
        let toolkit = context.env.text("CUDA_HOME");
        hashed.push(table_json.clone());
        hashed.push(toolkit.unwrap_or_default().into());

        Ok(Wrappers {
            this_program,
            names: table.into_keys().collect(),
            table_json,
            toolkit: toolkit.map(PathBuf::from),
            key: hash::of_texts(hashed),
        })
    }

    /// The launcher, if the program of this name should go through it.
    fn program_for(&self, name: &str) -> Option<PathBuf> {
        if HOST_COMPILERS.contains(&name) || (name == NVCC && self.takes_cuda) {
            Some(self.program.clone())
        } else {
            None
        }
    }
}

fn program_to_wrap(context: &Context, name: &str) -> Option<PathBuf> {
    let program = context.env.which(name, context.scope.dir())?;

    // A run around this one may have wrapped the program.
    if program.with_file_name(TABLE).exists() {
        debug!("{} is a wrapper already", program.display());
        return None;
    }

    debug!("wrapping {}", program.display());
    Some(program)
}

/// The content of one folder of wrappers.
struct Wrappers {
    this_program: PathBuf,
    names: Vec<&'static str>,
    table_json: Vec<u8>,
    toolkit: Option<PathBuf>,
    /// A hash of all the rest, and of the stamps of the programs.
    key: String,
}

impl Wrappers {
    fn create(&self, folder: &Path) -> io::Result<()> {
        let bin = folder.join("bin");
        files::write_atomic(&bin.join(TABLE), &self.table_json)?;

        // Many Makefiles look for these beside the folder in which they find nvcc.
        if Os::HERE == Os::Linux
            && let Some(toolkit) = &self.toolkit
        {
            for name in ["include", "lib64"] {
                let link = folder.join(name);
                files::symlink(&toolkit.join(name), &link).at("create the link", &link)?;
            }
        }

        let copy = bin.join("xtask-wrapper");
        self.copy_this_program(&copy).at("write", &copy)?;

        for name in &self.names {
            let link = bin.join(format!("{name}{}", Os::HERE.exe_suffix()));
            std::fs::hard_link(&copy, &link).at("create the link", &link)?;
        }
        Ok(())
    }

    /// The copy ends with the key. A project's own launcher takes a wrapper for the compiler, so
    /// the wrapper's bytes must change when the compiler does.
    fn copy_this_program(&self, copy: &Path) -> io::Result<()> {
        std::fs::copy(&self.this_program, copy)?;

        let mut file = File::options().append(true).open(copy)?;
        file.write_all(self.key.as_bytes())
    }
}
