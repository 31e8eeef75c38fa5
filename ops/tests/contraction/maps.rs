//! Maps and einsum strings, and the parts that their loops play.

use biplane_ops::contraction::{Body, ContractionDims, ConvolutionDims, Maps, Operation, Window};
use serde_json::{Value, json};

fn maps(loops: &str, maps: &[&str]) -> Maps {
    Maps::parse(&loops.split(',').collect::<Vec<_>>(), maps).unwrap()
}

#[test]
#[ignore = "needs MLIR's answers: cargo xtask verify dims --data FOLDER"]
fn dims_are_those_of_mlir() {
    let folder = std::path::PathBuf::from(std::env::var_os("BIPLANE_DATA").expect("BIPLANE_DATA is not set"));
    let file: Value = serde_json::from_str(&std::fs::read_to_string(folder.join("linalg_dims.json")).unwrap()).unwrap();
    let counts = ["contraction", "convolution"].map(|kind| {
        let cases = file[kind].as_array().filter(|cases| !cases.is_empty()).expect("the file lacks its cases");
        for case in cases {
            let [loops, texts] =
                ["loops", "maps"].map(|field| serde_json::from_value::<Vec<String>>(case[field].clone()).unwrap());
            let maps = Maps::parse(&loops, &texts).unwrap();
            let dims = if kind == "contraction" { json!(maps.contraction()) } else { json!(maps.convolution()) };
            assert_eq!((maps.texts(), &dims), (texts, &case["dims"]), "{maps}");
        }
        format!("{} {kind}s", cases.len())
    });
    println!("checked {}", counts.join(" and "));
}

#[test]
fn a_contraction_s_loops_are_told_by_the_tensors_that_have_them() {
    let attention = maps("k,h,d,q,g", &["g,h,q,d", "k,g,d", "q,g,h,k"]);
    let dims = ContractionDims { batch: vec![4], m: vec![1, 3], n: vec![0], k: vec![2] };
    assert_eq!(
        (attention.contraction(), attention.is_contraction(), attention.convolution()),
        (Some(dims), true, None)
    );

    let diagonal = maps("i,k", &["i,i,k", "k", "i"]);
    assert_eq!(diagonal.contraction(), Some(ContractionDims { k: vec![1], ..Default::default() }));
    assert!(!diagonal.is_contraction() && !maps("i,j,k", &["i,j,k", "k", "i"]).is_contraction());
    for neither in [&["i,k", "k", "i,i"][..], &["i+k", "k", "i+k"], &["i,k", "i"]] {
        assert_eq!((maps("i,k", neither).contraction(), maps("i,k", neither).convolution()), (None, None));
    }
}

#[test]
fn each_filter_loop_is_listed_beside_its_output_s() {
    let conv = maps("s,f,w,g,c,r,h,n", &["n,r*5+h*3,g,c,w*2+s", "g,f,c,r,s", "n,h,w,g,f"]);
    let dims = ConvolutionDims {
        batch: vec![7],
        output_image: vec![2, 6],
        output_channel: vec![1],
        filter_loop: vec![0, 5],
        input_channel: vec![4],
        depth: vec![3],
        strides: vec![2, 3],
        dilations: vec![1, 5],
    };
    assert_eq!((conv.convolution(), conv.is_contraction()), (Some(dims), false));
    assert_eq!(maps("w,r", &["w-r", "r", "w"]).convolution().unwrap().dilations, [-1]);
    for image in ["w+r-1", "w*2", "w+r,w", "w+r+q"] {
        assert_eq!(maps("w,r,q", &[image, "r", "w"]).convolution(), None, "{image}");
    }
}

#[test]
fn maps_print_as_they_parse() {
    let loose = maps("row, k_2", &[" 2 * row + k_2*1 - 3 + row, 7", "-k_2+0*row,0", ""]);
    assert_eq!(loose.texts(), ["row*3+k_2-3,7", "-k_2,0", ""]);
    assert_eq!(Maps::parse(loose.loops(), &loose.texts()).unwrap(), loose);
}

#[test]
fn an_einsum_string_gives_maps() {
    for (text, expected) in [
        ("bmk,bkn->bmn", "b,m,n,k: (b,m,k), (b,k,n) -> (b,m,n)"),
        (" i j , j k -> k i ", "k,i,j: (i,j), (j,k) -> (k,i)"),
        ("zj,jAb", "A,b,z,j: (z,j), (j,A,b) -> (A,b,z)"),
        ("ii", "i: (i,i) -> ()"),
        ("ii->i", "i: (i,i) -> (i)"),
        (",i->i", "i: (), (i) -> (i)"),
    ] {
        assert_eq!(Maps::einsum(text).unwrap().to_string(), expected);
    }
}

#[test]
fn named_operations_give_their_maps_back() -> biplane_ops::Result<()> {
    let window = Window::default().stride([2, 1]).dilation([1, 3]).padding([1, 0]);
    for (operation, expected) in [
        (Operation::matmul(), "matmul m,n,k: (m,k), (k,n) -> (m,n)"),
        (Operation::batched_matmul(), "batched_matmul b,m,n,k: (b,m,k), (b,k,n) -> (b,m,n)"),
        (Operation::matvec(), "matvec m,k: (m,k), (k) -> (m)"),
        (Operation::dot(), "dot k: (k), (k) -> ()"),
        (Operation::conv1d(Window::default())?, "conv1d n,f,w,c,s: (n,c,w+s), (f,c,s) -> (n,f,w)"),
        (Operation::conv2d(window)?, "conv2d n,f,h,w,c,r,s: (n,c,h*2+r,w+s*3), (f,c,r,s) -> (n,f,h,w)"),
        (Operation::depthwise_conv(window)?, "depthwise_conv n,c,h,w,r,s: (n,c,h*2+r,w+s*3), (c,r,s) -> (n,c,h,w)"),
        (Operation::pool(Body::Max, [3], Window::default())?, "pool n,c,w,s: (n,c,w*3+s) -> (n,c,w)"),
    ] {
        assert_eq!(operation.to_string(), expected);
    }
    let grouped = Operation::grouped_conv(2, window)?;
    let dims = grouped.maps().convolution().unwrap();
    assert_eq!((dims.depth, dims.strides, dims.dilations), (vec![1], vec![2, 1], vec![1, 3]));
    assert_eq!(grouped.result_shape(&[&[5, 6, 9, 9], &[4, 3, 3, 2]])?, [5, 4, 5, 6]);
    assert_eq!(Operation::conv3d(Window::default())?.maps().convolution().unwrap().filter_loop, [6, 7, 8]);
    Ok(())
}
