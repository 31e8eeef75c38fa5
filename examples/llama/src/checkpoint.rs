//! Weights from `safetensors` files.

use crate::source::Source;
use anyhow::{Context, Result, bail, ensure};
use biplane::{bytemuck, prelude::*};
use biplane_llama::Weights;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::Path,
};

/// The tensors that have not been taken yet.
pub struct Checkpoint(HashMap<String, Stored>);

struct Stored {
    shape: Vec<usize>,
    values: Vec<bf16>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: HashMap<String, String>,
}

impl Checkpoint {
    pub fn read(source: &Source) -> Result<Self> {
        let shards: BTreeSet<_> = match source.json::<Index>("model.safetensors.index.json")? {
            Some(index) => index.weight_map.into_values().collect(),
            None => ["model.safetensors".into()].into(),
        };
        let mut tensors = HashMap::new();
        for shard in shards {
            ensure!(Path::new(&shard).file_name().is_some_and(|name| *name == *shard), "`{shard}` is no file's name");
            let path = source.path(&shard)?;
            read_shard(&path, &mut tensors).with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(Self(tensors))
    }
}

impl Weights for Checkpoint {
    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<bf16>> {
        let stored = self.0.remove(name).with_context(|| format!("the weights have no `{name}`"))?;
        ensure!(stored.shape == shape, "`{name}` has the shape {:?}, but config.json gives {shape:?}", stored.shape);
        Ok(stored.values)
    }
}

fn read_shard(path: &Path, tensors: &mut HashMap<String, Stored>) -> Result<()> {
    let bytes = fs::read(path)?;
    ensure!(!bytes.starts_with(b"version https://git-lfs"), "it is a Git LFS pointer; run `git lfs pull`");
    for (name, view) in SafeTensors::deserialize(&bytes)?.iter() {
        let values = match view.dtype() {
            Dtype::BF16 => bytemuck::pod_collect_to_vec(view.data()),
            Dtype::F16 => rounded::<f16>(view.data()),
            Dtype::F32 => rounded::<f32>(view.data()),
            other => bail!("`{name}` holds {other}, not BF16, F16 or F32"),
        };
        tensors.insert(name.into(), Stored { shape: view.shape().into(), values });
    }
    Ok(())
}

fn rounded<T: Number>(bytes: &[u8]) -> Vec<bf16> {
    bytes.chunks_exact(size_of::<T>()).map(|bytes| bytemuck::pod_read_unaligned::<T>(bytes).cast()).collect()
}
