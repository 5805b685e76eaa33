//! Facts about this machine.

use std::path::{Path, PathBuf};

/// The machine's own name for itself.
pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// By default glibc grows a thread's heap by a system call for each page, and hands memory back at
/// once.
pub fn grow_heap_in_large_steps() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [
        (libc::M_TOP_PAD, 8 << 20),
        (libc::M_MMAP_THRESHOLD, 4 << 20),
    ] {
        // SAFETY: plain values.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// A static program crashes if it loads the host's modules for looking up names, such as
/// `myhostname`, and they were built for another glibc. So it keeps to the built-in ones.
pub fn keep_to_built_in_name_lookup() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> libc::c_int;
        }

        // SAFETY: a plain query. Only a dynamic program has a loader, and so an address for it.
        let is_static = unsafe { libc::getauxval(libc::AT_BASE) } == 0;
        if is_static {
            for (database, services) in [
                (c"hosts", c"files dns"),
                (c"passwd", c"files"),
                (c"group", c"files"),
            ] {
                // SAFETY: both are C strings, and no other thread runs yet.
                unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
            }
        }
    }
}

/// This process's user and group, as `docker run --user` takes them.
pub fn user_and_group() -> String {
    format!(
        "{}:{}",
        rustix::process::getuid().as_raw(),
        rustix::process::getgid().as_raw()
    )
}

/// The PATH that a new shell would get, where the system stores one.
pub fn stored_path() -> Option<std::ffi::OsString> {
    None
}

/// The bytes of memory that this process's children could still use: the machine's, or less under
/// a cgroup.
pub fn free_memory() -> Option<u64> {
    free_memory_by(&|path| std::fs::read_to_string(path).ok())
}

/// Gives a file's text, if there is such a file. Tests have their own.
type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// Where one version of cgroups keeps the numbers for memory.
struct CgroupLayout {
    mount: &'static str,
    limit_file: &'static str,
    usage_file: &'static str,
    /// The line of `memory.stat` for file cache, which is given back on demand.
    cache_label: &'static str,
}

const CGROUP_V1: CgroupLayout = CgroupLayout {
    mount: "/sys/fs/cgroup/memory",
    limit_file: "memory.limit_in_bytes",
    usage_file: "memory.usage_in_bytes",
    cache_label: "total_inactive_file ",
};

const CGROUP_V2: CgroupLayout = CgroupLayout {
    mount: "/sys/fs/cgroup",
    limit_file: "memory.max",
    usage_file: "memory.current",
    cache_label: "inactive_file ",
};

impl CgroupLayout {
    /// `None` for a group without a limit.
    fn free_in(&self, group: &Path, read: ReadFile) -> Option<u64> {
        let folder = PathBuf::from(self.mount).join(group);
        let limit = number_in(&folder.join(self.limit_file), "", read)?;
        let usage = number_in(&folder.join(self.usage_file), "", read).unwrap_or(0);
        let cache = number_in(&folder.join("memory.stat"), self.cache_label, read).unwrap_or(0);

        Some(limit.saturating_sub(usage.saturating_sub(cache)))
    }
}

/// The first number in a file that follows `label` at the start of a line.
fn number_in(file: &Path, label: &str, read: ReadFile) -> Option<u64> {
    read(file)?.lines().find_map(|line| {
        let rest = line.strip_prefix(label)?;
        rest.split_whitespace().next()?.parse().ok()
    })
}

fn free_memory_by(read: ReadFile) -> Option<u64> {
    let mut free = number_in("/proc/meminfo".as_ref(), "MemAvailable:", read)? * 1024;
    let Some(memberships) = read("/proc/self/cgroup".as_ref()) else {
        return Some(free);
    };

    for line in memberships.lines() {
        let (layout, own_group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => (CGROUP_V2, group),
            [_, "memory", group] => (CGROUP_V1, group),
            _ => continue,
        };

        // A limit on any group above this process's holds too.
        for group in Path::new(own_group.trim_start_matches('/')).ancestors() {
            if let Some(in_group) = layout.free_in(group, read) {
                free = free.min(in_group);
            }
        }
    }
    Some(free)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tightest_cgroup_limit_counts() {
        let free = |files: &[(&str, &str)]| {
            let all = [
                files,
                &[(
                    "/proc/meminfo",
                    "MemTotal: 900 kB\nMemAvailable:   800 kB\n",
                )],
            ]
            .concat();
            super::free_memory_by(&|path| {
                all.iter()
                    .find(|(name, _)| path == std::path::Path::new(name))
                    .map(|(_, text)| (*text).to_owned())
            })
        };

        assert_eq!(free(&[]), Some(800 * 1024));

        let v2 = [
            ("/proc/self/cgroup", "0::/ci/job\n"),
            ("/sys/fs/cgroup/ci/job/memory.max", "max\n"),
            ("/sys/fs/cgroup/ci/memory.max", "5000\n"),
            ("/sys/fs/cgroup/ci/memory.current", "3000\n"),
            (
                "/sys/fs/cgroup/ci/memory.stat",
                "anon 2000\ninactive_file 1000\n",
            ),
        ];
        assert_eq!(free(&v2), Some(3000));
        assert_eq!(
            free(&[
                ("/proc/self/cgroup", "4:memory:/docker/x\n"),
                ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n")
            ]),
            Some(4096)
        );
    }
}
