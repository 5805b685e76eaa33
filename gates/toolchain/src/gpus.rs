//! The host's GPUs, as nvidia-smi lists them.

use std::io;
use std::path::Path;

use super::version::PROBE_TIMEOUT;
use gates_config::VISIBLE_DEVICES;
use gates_config::eval::{Gpu, GpuPool};
use gates_host::env::Env;
use gates_host::process::{Command, Owner, Stdio};

/// nvidia-smi's exit code where the driver works and has no GPU.
const NO_DEVICES: i32 = 6;

enum Answer {
    /// The fields of each GPU.
    Rows(Vec<Vec<String>>),
    Failed(String),
}

/// A driver that hangs is an error, since nothing can be said of the GPUs then.
fn query(fields: &str, env: &Env, dir: &Path, owner: &Owner) -> io::Result<Answer> {
    let Ok(command) = Command::find("nvidia-smi", dir, env) else {
        return Ok(Answer::Rows(Vec::new()));
    };

    let command = command.args([&format!("--query-gpu={fields}"), "--format=csv,noheader"]);
    let output = command.run(&owner.with_timeout(PROBE_TIMEOUT * 4), Stdio::ANSWER)?;
    let [said, remarks] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if !output.exit.success() && output.exit.code() != NO_DEVICES {
        let first_line = said
            .lines()
            .chain(remarks.lines())
            .find(|line| !line.trim().is_empty());
        return Ok(Answer::Failed(
            first_line.map_or_else(|| output.exit.to_string(), str::to_owned),
        ));
    }

    let rows = said.lines().filter(|line| line.contains(','));
    Ok(Answer::Rows(
        rows.map(|row| {
            row.split(',')
                .map(|field| field.trim().to_owned())
                .collect()
        })
        .collect(),
    ))
}

/// One line for each GPU.
pub fn describe_gpus(env: &Env, dir: &Path, owner: &Owner) -> Vec<String> {
    let Ok(Answer::Rows(rows)) = query("name,memory.total,driver_version", env, dir, owner) else {
        return Vec::new();
    };

    let describe = |row: &Vec<String>| {
        row.split_last()
            .map(|(driver, gpu)| format!("{}, driver {driver}", gpu.join(", ")))
    };

    rows.iter().filter_map(describe).collect()
}

pub(super) fn pool(env: &Env, dir: &Path, owner: &Owner) -> io::Result<GpuPool> {
    let mut answer = query("index,uuid,compute_cap", env, dir, owner)?;

    // Drivers before 510 do not know the last field.
    if let Answer::Failed(_) = answer {
        answer = query("index,uuid", env, dir, owner)?;
    }

    let rows = match answer {
        Answer::Rows(rows) => rows,
        Answer::Failed(problem) => {
            return Ok(GpuPool {
                driver_problem: Some(problem),
                ..GpuPool::default()
            });
        }
    };

    let mut all = Vec::new();
    for row in rows {
        let Ok(index) = row[0].parse() else { continue };
        let architecture = row.get(2).map(|capability| capability.replace('.', ""));
        let architecture = architecture.filter(|number| number.parse::<u32>().is_ok());
        all.push((
            index,
            Gpu {
                uuid: row[1].clone(),
                architecture,
            },
        ));
    }

    // To CUDA an empty variable means no GPU, so here it does not count as unset.
    let gpus = match env.iter().find(|(name, _)| *name == VISIBLE_DEVICES) {
        Some((_, listed)) => visible(&all, &listed.to_string_lossy()),
        None => all.iter().map(|(_, gpu)| gpu.clone()).collect(),
    };

    Ok(GpuPool {
        is_limited: gpus.len() < all.len(),
        gpus,
        driver_problem: None,
    })
}

/// As CUDA reads its variable: indices, or UUIDs that may be cut short, up to the first entry that names no GPU.
fn visible(all: &[(usize, Gpu)], listed: &str) -> Vec<Gpu> {
    let mut gpus = Vec::new();
    for entry in listed.split(',').map(str::trim) {
        let is_named = |(index, gpu): &&(usize, Gpu)| {
            entry.parse() == Ok(*index)
                || (entry.starts_with("GPU-") && gpu.uuid.starts_with(entry))
        };

        let gpu = match (
            &Vec::from_iter(all.iter().filter(is_named))[..],
            all.first(),
        ) {
            ([(_, gpu)], _) => gpu.clone(),
            // A MIG slice is in no list that can be queried, and is leased as a GPU of its own.
            (_, Some((_, first))) if entry.starts_with("MIG-") => Gpu {
                uuid: entry.to_owned(),
                ..first.clone()
            },
            _ => break,
        };

        if !gpus.contains(&gpu) {
            gpus.push(gpu);
        }
    }
    gpus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_callers_variable_is_read_as_cuda_reads_it() {
        let all = [(0, "GPU-aa1"), (1, "GPU-aa2"), (2, "GPU-b")];
        let all = all.map(|(index, uuid)| {
            (
                index,
                Gpu {
                    uuid: uuid.to_owned(),
                    architecture: None,
                },
            )
        });
        for (listed, expected) in [
            ("2, 0,2", "GPU-b GPU-aa1"),
            ("GPU-aa2,GPU-aa,0", "GPU-aa2"),
            ("1,-1,0", "GPU-aa2"),
            ("MIG-x,3", "MIG-x"),
            ("", ""),
            ("NoDevFiles", ""),
        ] {
            assert_eq!(
                Vec::from_iter(visible(&all, listed).into_iter().map(|gpu| gpu.uuid)).join(" "),
                expected,
                "{listed}"
            );
        }
    }
}
