//! Redirects, and opening the files that commands name.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use gates_config::syntax::command::{Redirect, Stream};
use gates_host::Os;
use gates_host::files::{self, At};
use tracing::trace;

use super::{Shell, ShellError, Streams};

impl Shell<'_> {
    /// Applies a redirect to a command's streams. A file that cannot be opened is exit code 1.
    pub(super) fn redirect(
        &self,
        redirect: &Redirect,
        streams: &mut Streams,
    ) -> Result<(), ShellError> {
        let opened = match redirect {
            Redirect::Merge(Stream::Err) => streams.stdout.try_clone(),
            Redirect::Merge(Stream::Out) => streams.stderr.try_clone(),
            Redirect::Read(file) => {
                let name = self.expand_one(file)?.text();
                self.open_input(&name, streams).at("read", name.as_ref())
            }
            Redirect::Write { append, file, .. } => {
                let name = self.expand_one(file)?.text();
                self.open_output(&name, *append, streams)
            }
        };

        let file = match opened {
            Ok(file) => file,
            Err(error) => {
                streams.print_error(error);
                return Err(ShellError::exit_code(1));
            }
        };

        match redirect {
            Redirect::Read(_) => streams.stdin = Some(file),
            Redirect::Write { stream, .. } | Redirect::Merge(stream) => {
                streams.redirect(stream, file);
            }
        }
        Ok(())
    }

    fn open_input(&self, name: &str, streams: &Streams) -> io::Result<File> {
        if is_standard_input(name.as_ref()) {
            return match &streams.stdin {
                Some(input) => input.try_clone(),
                None => File::open(files::NULL_DEVICE),
            };
        }

        self.check_case(name)?;
        self.open(name, File::options().read(true))
    }

    fn open_output(&self, name: &str, append: bool, streams: &Streams) -> io::Result<File> {
        if let Some(output) = self.standard_output(name.as_ref(), streams) {
            return output;
        }

        self.check_case_of_target(name)?;

        // Git for Windows' programs cannot write through an append-only handle, so on Windows the
        // file is opened for writing, and the position is moved to its end.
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
        if let Err(error) = file.seek(SeekFrom::End(0)) {
            trace!("a redirect writes without seeking to the end: {error}");
        }
        Ok(file)
    }

    /// The stream that `name` stands for, also through links.
    pub(super) fn standard_output(
        &self,
        name: &Path,
        streams: &Streams,
    ) -> Option<io::Result<File>> {
        if let Some(output) = output_named(name, streams) {
            return Some(output);
        }

        let mut path = self.dir().join(name);
        for _ in 0..files::MOST_LINKS {
            path = files::link_target(&path, &path.read_link().ok()?);
            if let Some(output) = output_named(&path, streams) {
                return Some(output);
            }
        }
        None
    }

    /// Opens a file that a command names.
    pub(super) fn open(&self, name: impl AsRef<Path>, options: &OpenOptions) -> io::Result<File> {
        let path = self.resolve(name);
        let may_block = path
            .metadata()
            .is_ok_and(|meta| !meta.is_file() && !meta.is_dir());
        if !may_block {
            return options.open(path);
        }

        // Opening a named pipe waits for its other end, which must not outlast the step's timeout.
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

pub(super) fn is_standard_input(name: &Path) -> bool {
    matches!(
        name.to_str(),
        Some("/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0")
    )
}

/// The command's stream of this name, or the null device. Opened by name, a stream would be the
/// runner's own, which bypasses masking and the log.
fn output_named(name: &Path, streams: &Streams) -> Option<io::Result<File>> {
    match name.to_str()? {
        "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1" => Some(streams.stdout.try_clone()),
        "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Some(streams.stderr.try_clone()),
        "/dev/null" => Some(File::options().write(true).open(files::NULL_DEVICE)),
        _ => None,
    }
}
