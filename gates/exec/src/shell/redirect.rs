//! Redirects, and opening the files that commands name.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::{Shell, ShellError, Streams};
use gates_config::syntax::command::{Redirect, Stream};
use gates_host::Os;
use gates_host::files::{self, At};

impl Shell<'_> {
    pub(super) fn redirect(&self, redirect: &Redirect, io: &mut Streams) -> Result<(), ShellError> {
        let opened = match redirect {
            Redirect::Merge(Stream::Err) => io.stdout.try_clone(),
            Redirect::Merge(Stream::Out) => io.stderr.try_clone(),
            Redirect::Read(file) => {
                let name = self.expand_one(file)?.text();
                self.check_case(&name)
                    .and_then(|()| self.open(&name, File::options().read(true)))
                    .at("read", name.as_ref())
            }
            Redirect::Write { append, file, .. } => {
                self.open_output(&self.expand_one(file)?.text(), *append, io)
            }
        };

        let file = match opened {
            Ok(file) => file,
            Err(error) => {
                io.print_error(error);
                return Err(ShellError::exit_code(1));
            }
        };

        match redirect {
            Redirect::Read(_) => io.stdin = Some(file),
            Redirect::Write { stream, .. } | Redirect::Merge(stream) => match stream {
                Stream::Out => io.stdout = file,
                Stream::Err => io.stderr = file,
            },
        }
        Ok(())
    }

    fn open_output(&self, name: &str, append: bool, io: &Streams) -> io::Result<File> {
        match name {
            // Opened by name, these would be the runner's own streams, which bypass masking and the log.
            "/dev/stdout" => return io.stdout.try_clone(),
            "/dev/stderr" => return io.stderr.try_clone(),
            "/dev/null" => return File::options().write(true).open(files::NULL_DEVICE),
            _ => {}
        }

        self.check_case_of_target(name)?;

        // Git for Windows' programs cannot write through an append-only handle, so Windows seeks instead.
        let append_only = append && Os::HERE == Os::Linux;
        let mut options = File::options();
        options
            .write(true)
            .create(true)
            .append(append_only)
            .truncate(!append);
        let mut file =
            files::retry_while_in_use(|| self.open(name, &options)).at("write", name.as_ref())?;

        // Pipes and devices cannot seek, and need not.
        let _ = file.seek(SeekFrom::End(0));
        Ok(file)
    }

    /// Opening a named pipe waits for its other end, which must not outlast the step's timeout.
    pub(super) fn open(
        &self,
        name: impl AsRef<Path>,
        options: &std::fs::OpenOptions,
    ) -> io::Result<File> {
        let path = self.resolve(name);
        if path
            .metadata()
            .ok()
            .is_none_or(|meta| meta.is_file() || meta.is_dir())
        {
            return options.open(path);
        }

        let options = options.clone();
        self.context.cancel().detach(move || options.open(path))?
    }

    /// A path from the shell's folder. `/dev/null` means the null device on both systems.
    fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        if path == Path::new("/dev/null") {
            files::NULL_DEVICE.into()
        } else {
            self.dir().join(path)
        }
    }
}
