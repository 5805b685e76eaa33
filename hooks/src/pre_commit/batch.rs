//! Splitting a list of files so that each command line fits.

use std::ffi::OsStr;
use std::path::Path;

use gates_host::Os;

/// Below CreateProcess's 32,767 characters, with room for what a launcher adds.
const PROGRAM_LIMIT: usize = 30_000;
/// Below cmd.exe's 8,191 characters, with room for what a launcher adds.
const BATCH_FILE_LIMIT: usize = 7000;
/// What Linux always allows, as in `xargs`.
const LINUX_LIMIT: usize = 128 << 10;
/// Fewer files are not worth another start of the program.
const MIN_FILES: usize = 4;

/// The longest command line that `program` can be given.
pub(crate) fn limit(os: Os, program: &Path) -> usize {
    match os {
        Os::Linux => LINUX_LIMIT,
        Os::Windows if is_batch_file(program) => BATCH_FILE_LIMIT,
        Os::Windows => PROGRAM_LIMIT,
    }
}

fn is_batch_file(program: &Path) -> bool {
    let Some(extension) = program.extension() else {
        return false;
    };

    extension.eq_ignore_ascii_case("cmd") || extension.eq_ignore_ascii_case("bat")
}

/// An upper bound on what a word adds to a command line. Counting bytes is safe, since a text has
/// no more UTF-16 units than UTF-8 bytes.
pub(crate) fn cost(word: &OsStr) -> usize {
    const QUOTES_AND_SPACE: usize = 3;

    let mut cost = QUOTES_AND_SPACE + word.len();
    for byte in word.as_encoded_bytes() {
        cost += match byte {
            b'"' | b'\\' => 1,
            // For a batch file, each `%` is escaped as eight characters.
            b'%' => 8,
            _ => 0,
        };
    }
    cost
}

/// Splits `files` into batches that each cost at most `room`, and that keep `processes` busy.
/// There is always at least one batch.
pub(crate) fn split<T: AsRef<OsStr>>(files: &[T], room: usize, processes: usize) -> Vec<&[T]> {
    let max_files = files.len().div_ceil(processes).max(MIN_FILES);

    let mut batches = Vec::new();
    let mut start = 0;
    let mut used = 0;
    for (index, file) in files.iter().enumerate() {
        let file_cost = cost(file.as_ref());
        let is_full = index - start == max_files || used + file_cost > room;
        if is_full && index > start {
            batches.push(&files[start..index]);
            start = index;
            used = 0;
        }
        used += file_cost;
    }

    batches.push(&files[start..]);
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length of the files on the command line of a batch file.
    fn quoted_length(files: &[String]) -> usize {
        let mut line = String::new();
        for file in files {
            line += &format!("\"{}\" ", file.replace('%', "%%cd:~,%"));
        }
        line.encode_utf16().count()
    }

    #[test]
    fn batches_fit_the_limits_of_windows_and_hold_every_file_once() {
        let files: Vec<String> = (0..3000)
            .map(|n| format!("some folder/{}%é{n}.cpp", "x".repeat(n % 90)))
            .collect();

        for (program, real_limit) in [("tool.exe", 32_767), ("tool.CMD", 8191)] {
            let batches = split(&files, limit(Os::Windows, program.as_ref()), 2);

            assert_eq!(batches.concat(), files);
            for batch in batches {
                assert!(quoted_length(batch) < real_limit);
            }
        }
    }

    #[test]
    fn few_files_make_one_batch_and_many_one_for_each_process() {
        assert_eq!(split::<&str>(&[], 100, 8).len(), 1);
        assert_eq!(split(&["a"; 4], 1000, 8).len(), 1);
        assert_eq!(split(&["a"; 100], 1000, 4).len(), 4);
    }
}
