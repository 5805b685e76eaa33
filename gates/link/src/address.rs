//! How to reach a host.

use gates_config::Host;
use serde::{Deserialize, Serialize};

/// A `LostRun` stores it, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub name: String,
    pub ssh: Option<String>,
    pub slurm: Option<Vec<String>>,
    pub home: Option<String>,
    /// The arguments for srun ask for GPUs.
    pub has_gpus: bool,
}

impl Address {
    pub fn of(name: &str, host: &Host) -> Address {
        Address {
            name: name.to_owned(),
            ssh: host.ssh.as_ref().map(|ssh| ssh.value.clone()),
            slurm: host.slurm.clone(),
            home: host.home.as_ref().map(|home| home.value.clone()),
            has_gpus: host.names_gpus(),
        }
    }

    /// Under Slurm, asks for this many GPUs too.
    pub fn with_gpus(mut self, count: usize) -> Address {
        if let Some(arguments) = &mut self.slurm
            && count > 0
        {
            arguments.push(format!("--gres=gpu:{count}"));
            self.has_gpus = true;
        }
        self
    }

    /// Under Slurm, asks for this very node.
    pub fn on_node(mut self, node: &str) -> Address {
        if let Some(arguments) = &mut self.slurm {
            arguments.push(format!("--nodelist={node}"));
        }
        self
    }
}
