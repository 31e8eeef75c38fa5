//! Bundles, launches on another program's pointers, and foreign kernels.

use crate::{kernels::numbered, open};
use anyhow::Result;
use biplane::{
    bundle::{Bundle, Recipe},
    foreign::{Declaration, Object, Parameter},
    prelude::*,
};
use biplane_report::growth::{Cost, Table};
use biplane_stand_in::StandIn;
use std::collections::{BTreeMap, btree_map::Entry};

const LEN: usize = 1000;
const KERNELS: usize = 20;

pub fn run(words: &[String]) -> Result<()> {
    let mut table = Table::new("Shipping", words);
    table.job("sizes that a recipe lists", 1000, |count| {
        let mut recipe = Recipe::new(["sm_90a"])?;
        let launch = |device: &Device, len| device.launch(Grid::cover(len), numbered(0, &mut device.alloc(len)?));
        Cost::of(|| recipe.list_all(1..=count, launch))
    })?;
    table.job("kernels that a recipe lists and builds", KERNELS / 4, |count| Cost::of(|| build(count)))?;

    let mut built = BTreeMap::new();
    let mut with_bundle = |count, job: fn(&Device, &Bundle, usize) -> biplane::Result<()>| {
        let bytes = match built.entry(count) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(build(count)?.bytes().to_vec()),
        };
        let (stand_in, bytes) = (StandIn::load(), bytes.clone());
        let device = open(&stand_in)?;
        // SAFETY: this program built it.
        Cost::of(|| job(&device, &unsafe { Bundle::from_bytes(bytes) }?, count))
    };
    table.job("kernels of a bundle that are each found by name", KERNELS, |count| {
        with_bundle(count, |device, bundle, count| {
            (0..count).try_for_each(|number| bundle.entry_point(device, &number.to_string()).map(drop))
        })
    })?;
    table.job("kernels of a bundle that each get a typed launch", KERNELS, |count| {
        with_bundle(count, |device, bundle, count| {
            let (device, mut out) = (device.with_only_bundle(bundle)?, device.alloc(LEN)?);
            (0..count).try_for_each(|number| device.launch(Grid::cover(LEN), numbered(number, &mut out)))
        })
    })?;
    table.job("kernels of foreign PTX that are each declared", 100, declare_foreign)?;
    table.finish()
}

fn build(kernels: usize) -> biplane::Result<Bundle> {
    let mut recipe = Recipe::new(["sm_90a"])?.with_ptxas(None);
    for number in 0..kernels {
        let launch = |device: &Device| device.launch(Grid::cover(LEN), numbered(number, &mut device.alloc(LEN)?));
        recipe.list_as(&number.to_string(), launch)?;
    }
    Ok(recipe.build()?.bundle)
}

fn declare_foreign(kernels: usize) -> Result<Cost> {
    let entries = (0..kernels).map(|number| format!(".visible .entry k{number}(.param .f32 a)\n{{\n\tret;\n}}\n"));
    let ptx = String::from(".version 8.0\n.target sm_80\n.address_size 64\n") + &String::from_iter(entries);
    Cost::of(|| {
        let object = Object::from_bytes(ptx.as_bytes())?;
        let declaration = |number| Declaration::new(&format!("k{number}"), [Parameter::scalar::<f32>("a")]);
        // SAFETY: the kernels do nothing.
        (0..kernels).try_for_each(|number| unsafe { object.declare(declaration(number)) }.map(drop))
    })
}
