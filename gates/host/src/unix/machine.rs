//! Facts about this machine.

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// By default glibc grows a thread's heap by a system call for each page, and hands memory back at once.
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

/// A static program that loads the host's modules for looking up names, such as `myhostname`, crashes if they
/// were built for another glibc. So it keeps to those that it has built in.
pub fn keep_to_built_in_name_lookup() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> libc::c_int;
        }

        // SAFETY: a plain query. Only a dynamic program has a loader, and so a loader's address.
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

/// As `docker run --user` takes it.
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

/// The memory that this process's children could still use: the machine's, or less under a cgroup.
pub fn free_memory() -> Option<u64> {
    free_memory_by(&|path| std::fs::read_to_string(path).ok())
}

fn free_memory_by(read: &dyn Fn(&std::path::Path) -> Option<String>) -> Option<u64> {
    let field = |text: &str, name: &str| {
        text.lines().find_map(|line| {
            line.strip_prefix(name)?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        })
    };

    let mut free = field(&read("/proc/meminfo".as_ref())?, "MemAvailable:")? * 1024;
    for line in read("/proc/self/cgroup".as_ref())
        .unwrap_or_default()
        .lines()
    {
        let (mount, own, [limit, used, cache]) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", own] => (
                "/sys/fs/cgroup",
                own,
                ["memory.max", "memory.current", "inactive_file "],
            ),
            [_, "memory", own] => (
                "/sys/fs/cgroup/memory",
                own,
                [
                    "memory.limit_in_bytes",
                    "memory.usage_in_bytes",
                    "total_inactive_file ",
                ],
            ),
            _ => continue,
        };
        // A limit on any group above ours holds too. File cache is given back on demand.
        for group in std::path::Path::new(own.trim_start_matches('/')).ancestors() {
            let number = |file: &str, name: &str| {
                field(
                    &read(&std::path::Path::new(mount).join(group).join(file))?,
                    name,
                )
            };
            if let Some(limit) = number(limit, "") {
                free = free.min(
                    limit.saturating_sub(
                        number(used, "")
                            .unwrap_or(0)
                            .saturating_sub(number("memory.stat", cache).unwrap_or(0)),
                    ),
                );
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
