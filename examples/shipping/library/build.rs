//! Lists the kernels by running each operation on a device that only takes notes.

use biplane::{
    bundle::Recipe,
    tensor::{TensorArg, TensorMutArg},
};
use layers_kernels::{Result, cap, dense};

/// The rows, inputs and outputs that get the best schedules. Others get the nearest that serves, or a plain one.
const SHAPES: [[usize; 3]; 2] = [[64, 64, 64], [4096, 1024, 1024]];

fn main() -> Result<()> {
    // The PTX for sm_80 serves later cards too.
    let mut recipe = Recipe::new(["sm_80", "sm_90a", "gfx942"])?.for_simulator();
    for [rows, inputs, outputs] in SHAPES {
        recipe.list(|device| {
            let (x, weights) = (device.alloc(rows * inputs)?, device.alloc(inputs * outputs)?);
            let (bias, mut y) = (device.alloc(outputs)?, device.alloc(rows * outputs)?);
            let (x, weights) = (TensorArg::new(&x, [rows, inputs])?, TensorArg::new(&weights, [inputs, outputs])?);
            dense(device, x, weights, &bias, TensorMutArg::new(&mut y, [rows, outputs])?)?;
            cap(device, &mut y, 6.0)
        })?;
    }
    Ok(recipe.embed()?)
}
