(* A program that links its kernels needs no compiler and no folder. *)

module Nx = Nx_array
module K = Nx_array_kernel
open Ahead_kernels

let floats values = Arrays.vector Float32 values

let () =
  List.iter (fun name -> Unix.putenv name "/nonexistent") [ "CC"; "TMPDIR" ];
  Unix.putenv "XDG_CACHE_HOME" "/dev/null/nonexistent"

let () =
  Check.test "maps, along either axis" @@ fun () ->
  let x = Nx.full Float16 [| 64; 128 |] 3.
  and y = Nx.zeros Float32 [| 64; 128 |] in
  let is_all value =
    Check.that "the value" (Nx.equal y (Nx.full Float32 [| 64; 128 |] value))
  in
  K.apply scale ~out:y [ Float 2.; Array x ];
  is_all 6.;
  K.Maps.apply share ~axes:[ 0 ] ~out:[ Any y ] [ Array x ];
  is_all (1. /. 64.);
  K.Maps.apply share ~axes:[ 1 ] ~out:[ Any y ] [ Array x ];
  is_all (1. /. 128.)

let () =
  Check.test "a kernel, proved or not, with any strides" @@ fun () ->
  let run grid x =
    let y = Nx.zeros Float32 [| 3 |] in
    K.launch shift ~grid:[| grid |] [ Array y; Array x ];
    Nx.to_array y
  in
  let x = floats [| 1.; 2.; 0. |] in
  Check.floats ~expected:[| 0.; 1.; 2. |] (run 2 x);
  Check.floats ~expected:[| 0.; 0.; 2. |] (run 2 (Arrays.reverse x));
  Check.floats ~expected:[| 0.; 1.; 2. |] (run 3 x);
  Check.invalid ~saying:[ "out of bounds" ] (fun () ->
      run 3 (Arrays.reverse x));
  let y = floats [| 0. |] in
  let take at =
    K.launch gather ~grid:[| 1 |]
      [ Array y; Array x; Array (Arrays.vector Int32 [| at |]) ]
  in
  take 1l;
  Check.floats ~expected:[| 2. |] (Nx.to_array y);
  Check.invalid ~saying:[ "at index 3" ] (fun () -> take 3l)

let () =
  Check.test "any other needs them" @@ fun () ->
  let other = K.(map "other" nil (float 1.)) in
  Check.sys_error (fun () -> K.apply other ~out:(floats [| 0. |]) [])

let () = Check.run ()
