//! Which of a bundle's chips and objects a device takes.

use crate::{
    assert_clean, assert_error, bundle, card,
    kernels::{list_saxpy, saxpy},
    loads, simulator,
};
use biplane::{
    Result,
    bundle::{Card, ObjectFormat, Recipe},
    prelude::*,
};
use biplane_stand_in::StandIn;

#[test]
fn a_bundle_for_the_wrong_chip_names_both() -> Result<()> {
    let (bundle, stand_in) = (bundle(&["sm_90a", "gfx1100"], list_saxpy)?, StandIn::load());
    stand_in.machine().cards[0].capability = [12, 0];
    for (name, target) in [("cuda:0", "sm_120"), ("hip:0", "gfx942")] {
        let (device, needs) = (card(&stand_in, name)?, format!("{name} needs code for {target}"));
        assert_error(device.with_only_bundle(&bundle), &[&needs, "has it for gfx1100, sm_90a"]);
        assert_error(bundle.entry_point(&device, "saxpy"), &[&needs, "gfx1100, sm_90a"]);
        // With a compiler, the bundle is only of no help.
        list_saxpy(&device.with_bundle(&bundle)?)?;
    }
    assert_eq!(loads(&stand_in), 2);
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn a_chip_that_is_like_another_has_code_of_its_own() -> Result<()> {
    let (bundle, stand_in) = (bundle(&["gfx1100", "gfx1101"], list_saxpy)?, StandIn::load());
    stand_in.machine().cards[0].architecture = "gfx1101".into();
    stand_in.machine().cards[1].architecture = "gfx1102".into();
    list_saxpy(&card(&stand_in, "hip:0")?.with_only_bundle(&bundle)?)?;
    assert_error(card(&stand_in, "hip:1")?.with_only_bundle(&bundle), &["needs code for gfx1102"]);
    assert_clean(&stand_in);
    Ok(())
}

#[test]
fn a_newer_card_takes_the_best_portable_code() -> Result<()> {
    let bundle = bundle(&["sm_75", "sm_80", "sm_90a"], list_saxpy)?;
    // Kernels for sm_80 may count on more shared memory than sm_86 and sm_120 have.
    let expected = [
        ([7, 5], "sm_75"),
        ([8, 0], "sm_80"),
        ([8, 6], "sm_75"),
        ([9, 0], "sm_90a"),
        ([10, 0], "sm_80"),
        ([10, 3], "sm_80"),
        ([12, 0], "sm_75"),
    ];
    let stand_in = StandIn::load();
    for (capability, target) in expected {
        stand_in.machine().cards[0].capability = capability;
        let device = card(&stand_in, "cuda:0")?.with_only_bundle(&bundle)?;
        assert_eq!(device.target().name, target);
        list_saxpy(&device)?;
    }
    assert_eq!(stand_in.machine().launched.len(), expected.len());
    assert_clean(&stand_in);

    let device = simulator("sm_100a", &bundle)?;
    let mut y = device.upload(&[1.0; 4])?;
    device.launch(Grid::new(1, 64), saxpy(2.0, &device.upload(&[3.0; 4])?, &mut y))?;
    assert_eq!(y.to_vec()?, [7.0; 4]);
    Ok(())
}

#[test]
fn operations_plan_for_the_nearest_listed_card() -> Result<()> {
    let card_with = |model: &str, processors| {
        let mut card = Card::typical("gfx942").unwrap();
        (card.model, card.processors) = (model.into(), processors);
        card
    };
    let (stand_in, mut seen) = (StandIn::load(), Vec::new());
    let device = card(&stand_in, "hip:0")?;
    let (far, near, same) = (card_with("far", 304), card_with("near", 8), card_with(&device.properties().model, 99));
    for (cards, expected) in [(vec![far.clone(), near.clone()], 8), (vec![far, same, near], 99)] {
        let mut recipe = Recipe::for_cards(cards);
        recipe.list(|device| {
            seen.push(device.properties().processors);
            biplane::Result::Ok(())
        })?;
        let bundle = recipe.build()?.bundle;
        let strict = device.with_only_bundle(&bundle)?;
        assert_eq!([strict.properties().processors, strict.own_properties().processors], [expected, 3]);
        assert_eq!(device.with_bundle(&bundle)?.properties().processors, 3);
    }
    assert_eq!(seen, [304, 8, 304, 99, 8]);
    Ok(())
}

#[test]
fn a_recipes_mistakes_are_named() -> Result<()> {
    biplane::Target::supported().try_for_each(|target| Card::typical(target.name).map(drop))?;
    assert_error(Recipe::new(["sm_90"]), &["`sm_90` is no target", "sm_90a"]);
    let mut recipe = Recipe::new(["sm_80"])?.with_ptxas(Some("/no/such/ptxas".into()));
    recipe.list(list_saxpy)?;
    assert_error(recipe.attach("late", "text"), &["`late` must be attached before"]);
    assert_error(recipe.build(), &["/no/such/ptxas made no cubin for sm_80"]);
    assert_error(simulator("sm_80", &recipe.with_ptxas(None).build()?.bundle), &["no LLVM modules"]);
    Ok(())
}

#[test]
#[ignore = "needs BIPLANE_PTXAS; `cargo xtask verify shipping` runs it"]
fn ptxas_makes_cubins_that_the_driver_gets() -> Result<()> {
    let (mut recipe, stand_in) = (Recipe::new(["sm_90a"])?, StandIn::load());
    recipe.list(list_saxpy)?;
    let bundle = recipe.build()?.bundle;
    assert_eq!(bundle.executables().next().unwrap().formats, [ObjectFormat::Cubin, ObjectFormat::Ptx]);
    list_saxpy(&card(&stand_in, "cuda:0")?.with_only_bundle(&bundle)?)?;
    assert_eq!((loads(&stand_in), stand_in.machine().counts["cubins"]), (1, 1));
    assert_clean(&stand_in);
    Ok(())
}
