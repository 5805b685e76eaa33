//! The host's GPUs, as nvidia-smi lists them.

use std::io;
use std::path::Path;
use std::time::Duration;

use gates_config::VISIBLE_DEVICES;
use gates_config::eval::{Gpu, GpuListing, GpuPool, as_cuda_spells};
use gates_host::env::Env;
use gates_host::files;
use gates_host::process::{Command, Owner, Stdio};
use tracing::debug;

use crate::version::PROBE_TIMEOUT;

const QUERY_TIMEOUT: Duration = PROBE_TIMEOUT.saturating_mul(4);
const PROGRAM: &str = "nvidia-smi";

enum Answer {
    /// For each GPU, the fields that were asked for.
    Rows(Vec<Vec<String>>),
    /// With nvidia-smi's first line, or else its exit status. "No devices were found" is among
    /// these, since a GPU that the driver cannot start gives that too.
    Failed(String),
    /// nvidia-smi is there, and cannot be started or hangs.
    Unusable(String),
}

impl Answer {
    /// The GPUs, or what is wrong. nvidia-smi may exit 0 after it has reported a lost GPU.
    fn into_gpus(self) -> Result<Vec<ListedGpu>, String> {
        match self {
            Answer::Rows(rows) => rows
                .iter()
                .map(|row| ListedGpu::parse(row).ok_or_else(|| row.join(", ")))
                .collect(),
            Answer::Failed(problem) | Answer::Unusable(problem) => Err(problem),
        }
    }
}

/// A GPU, with nvidia-smi's number for it.
struct ListedGpu {
    index: usize,
    gpu: Gpu,
}

impl ListedGpu {
    /// From the fields `index`, `uuid` and perhaps `compute_cap`.
    fn parse(row: &[String]) -> Option<ListedGpu> {
        let [index, uuid, rest @ ..] = row else {
            return None;
        };

        // A GPU that has failed has a reason in brackets for each field.
        if uuid.starts_with('[') {
            return None;
        }

        let architecture = rest
            .first()
            .map(|capability| capability.replace('.', ""))
            .filter(|number| number.parse::<u32>().is_ok());

        Some(ListedGpu {
            index: index.parse().ok()?,
            gpu: Gpu {
                uuid: uuid.clone(),
                architecture,
            },
        })
    }

    /// An entry of `CUDA_VISIBLE_DEVICES` is an index, or a UUID that may be cut short.
    fn is_named_by(&self, entry: &str) -> bool {
        entry.parse() == Ok(self.index)
            || (entry.starts_with("GPU-") && as_cuda_spells(&self.gpu.uuid).starts_with(entry))
    }
}

/// A line for each GPU, with its name, its memory and its driver.
pub fn describe_gpus(env: &Env, dir: &Path, owner: &Owner) -> Vec<String> {
    let rows = match query("name,memory.total,driver_version", env, dir, owner) {
        Ok(Answer::Rows(rows)) => rows,
        Ok(Answer::Failed(_) | Answer::Unusable(_)) => return Vec::new(),
        Err(error) => {
            debug!("no GPU is described: {error}");
            return Vec::new();
        }
    };

    rows.iter()
        .filter_map(|row| row.split_last())
        .filter(|(_, gpu)| !gpu.is_empty())
        .map(|(driver, gpu)| format!("{}, driver {driver}", gpu.join(", ")))
        .collect()
}

/// The GPUs as they are now. A lease works without that, so a failure gives an empty listing.
pub fn list_gpus(env: &Env, dir: &Path, owner: &Owner) -> GpuListing {
    ask_for_listing(env, dir, owner).unwrap_or_else(|error| {
        debug!("the GPUs' numbers and memory are not known: {error}");
        GpuListing::default()
    })
}

fn ask_for_listing(env: &Env, dir: &Path, owner: &Owner) -> io::Result<GpuListing> {
    let output = Command::find(PROGRAM, dir, env)?
        .args(GpuListing::QUERY)
        .run(&owner.with_timeout(QUERY_TIMEOUT), Stdio::ANSWER)?;
    if !output.exit.success() {
        return Err(io::Error::other(output.exit.to_string()));
    }

    Ok(GpuListing::parse(&String::from_utf8_lossy(&output.stdout)))
}

/// The GPUs that a run may use.
pub(crate) fn pool(env: &Env, dir: &Path, owner: &Owner) -> io::Result<GpuPool> {
    // To CUDA an empty variable means no GPU, whereas `Env::get` would take it as unset.
    let entries = env
        .iter()
        .find(|(name, _)| *name == VISIBLE_DEVICES)
        .map(|(_, entries)| entries.to_string_lossy());
    if entries.as_deref().is_some_and(hides_every_gpu) {
        debug!("nvidia-smi is not asked, since {VISIBLE_DEVICES} hides every GPU");
        return Ok(GpuPool {
            is_limited: true,
            ..GpuPool::default()
        });
    }

    let mut answer = query("index,uuid,compute_cap", env, dir, owner)?;

    // Drivers before 510 do not know the last field.
    if let Answer::Failed(_) = answer {
        answer = query("index,uuid", env, dir, owner)?;
    }

    let all = match answer.into_gpus() {
        Ok(all) => all,
        Err(problem) => {
            return Ok(GpuPool {
                driver_problem: Some(problem),
                ..GpuPool::default()
            });
        }
    };

    let gpus = match entries {
        Some(entries) => visible(&all, &entries),
        None => all.iter().map(|listed| listed.gpu.clone()).collect(),
    };
    debug!(
        "nvidia-smi lists {} GPUs, of which {VISIBLE_DEVICES} allows {}",
        all.len(),
        gpus.len()
    );

    Ok(GpuPool {
        is_limited: gpus.len() < all.len(),
        gpus,
        driver_problem: None,
    })
}

/// CUDA stops at the first entry that names no GPU, such as `-1` or Slurm's `NoDevFiles`.
fn hides_every_gpu(entries: &str) -> bool {
    let entries = entries.trim_start();
    let may_name_gpu = entries.starts_with(|first: char| first.is_ascii_digit())
        || entries.starts_with("GPU-")
        || entries.starts_with("MIG-");
    !may_name_gpu
}

fn query(fields: &str, env: &Env, dir: &Path, owner: &Owner) -> io::Result<Answer> {
    let command = match Command::find(PROGRAM, dir, env) {
        Ok(command) => command,
        Err(error) => {
            debug!("the GPUs cannot be asked for: {error}");
            return Ok(answer_without_program(env));
        }
    };

    let output = command
        .arg(format!("--query-gpu={fields}"))
        .arg("--format=csv,noheader")
        .run(&owner.with_timeout(QUERY_TIMEOUT), Stdio::ANSWER);
    owner.cancel.check()?;

    let output = match output {
        Ok(output) => output,
        Err(error) => return Ok(Answer::Unusable(error.to_string())),
    };
    let stdout = String::from_utf8_lossy(&output.stdout);

    if output.exit.success() {
        let rows = stdout
            .lines()
            .filter(|line| !line.trim().is_empty() && !line.starts_with("WARNING"));
        return Ok(Answer::Rows(rows.map(split_row).collect()));
    }

    let stderr = String::from_utf8_lossy(&output.stderr);
    let mut lines = stdout.lines().chain(stderr.lines());
    let problem = match lines.find(|line| !line.trim().is_empty()) {
        Some(line) => line.to_owned(),
        None => output.exit.to_string(),
    };

    debug!("nvidia-smi cannot give {fields}: {problem}");
    Ok(Answer::Failed(problem))
}

/// A host without nvidia-smi has no GPU. A dead link of that name is what a broken update leaves.
fn answer_without_program(env: &Env) -> Answer {
    for folder in env.folders("PATH") {
        let path = folder.join(PROGRAM);
        if path.is_symlink() || path.is_file() {
            return Answer::Unusable(format!("{} is no program", files::slashed(&path)));
        }
    }
    Answer::Rows(Vec::new())
}

fn split_row(row: &str) -> Vec<String> {
    row.split(',')
        .map(|field| field.trim().to_owned())
        .collect()
}

/// Reads `CUDA_VISIBLE_DEVICES` as CUDA does: up to the first entry that names no single GPU.
fn visible(all: &[ListedGpu], entries: &str) -> Vec<Gpu> {
    let mut gpus = Vec::new();
    for entry in entries.split(',') {
        let Some(gpu) = gpu_named_by(all, entry.trim()) else {
            break;
        };

        if !gpus.contains(&gpu) {
            gpus.push(gpu);
        }
    }
    gpus
}

fn gpu_named_by(all: &[ListedGpu], entry: &str) -> Option<Gpu> {
    // A MIG slice is in no list that can be queried, and is leased as a GPU of its own.
    if entry.starts_with("MIG-") {
        return Some(Gpu {
            uuid: entry.to_owned(),
            ..all.first()?.gpu.clone()
        });
    }

    let mut named = all.iter().filter(|listed| listed.is_named_by(entry));
    match (named.next(), named.next()) {
        (Some(only), None) => Some(only.gpu.clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_callers_variable_is_read_as_cuda_reads_it() {
        let rows = ["0, GPU-aa1", "1, GPU-aa2", "2, GPU-b"];
        let all = rows.map(|row| ListedGpu::parse(&split_row(row)).unwrap());

        for (entries, expected) in [
            ("2, 0,2", "GPU-b GPU-aa1"),
            ("GPU-aa2,GPU-aa,0", "GPU-aa2"),
            ("1,-1,0", "GPU-aa2"),
            ("MIG-x,3", "MIG-x"),
            ("", ""),
            ("NoDevFiles", ""),
        ] {
            let gpus = visible(&all, entries);
            let uuids: Vec<String> = gpus.into_iter().map(|gpu| gpu.uuid).collect();
            assert_eq!(uuids.join(" "), expected, "{entries}");
        }
    }
}
