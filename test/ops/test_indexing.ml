(* The edges of indexing and sorting. test/oracles/indexing.py has the random
   cases. *)

module Nx = Nx_array
module Ops = Nx.Ops

let test = Check.test
let vector = Arrays.vector
let holds expected a = Check.floats ~expected (Nx.to_array a)

let positions expected a =
  Check.ints ~expected (Array.map Int64.to_int (Nx.to_array a))

let () =
  test "repeated indices apply in order" @@ fun () ->
  let indices = vector Int8 [| 1; 3; 1; -1 |] in
  let scattered combine src =
    let target = Nx.zeros Float32 [| 4 |] in
    Ops.scatter ~combine ~axis:0 ~indices ~src:(vector Float32 src) target;
    target
  in
  holds [| 0.; 30.; 0.; 40. |] (scattered `Set [| 10.; 20.; 30.; 40. |]);
  holds [| 0.; 40.; 0.; 60. |] (scattered `Add [| 10.; 20.; 30.; 40. |]);
  holds [| 0.; -0.; 0.; -2. |] (scattered `Min [| -0.; -2.; 3.; 1. |])

let () =
  test "a scatter into a large table is the same on any threads" @@ fun () ->
  let random = Random.State.make [| 5 |] in
  let index _ = Int32.of_int (400 * Random.State.int random 5000) in
  let indices = Nx.init Int32 [| 200_000 |] index in
  let src = Ops.sin (Nx.arange Float32 200_000) in
  let on count =
    let target = Nx.zeros Float32 [| 2_000_000 |] in
    Arrays.with_threads count @@ fun () ->
    Ops.scatter ~combine:`Add ~axis:0 ~indices ~src target;
    target
  in
  Check.that "the same bits" (Nx.equal (on 1) (on 5))

let () =
  test "take from a table that is larger than the caches" @@ fun () ->
  let count = 3_600_000 in
  let a = Nx.arange Int32 count in
  (* Elements, rows that bypass the cache, and rows that threads share. *)
  [ 1; 75; 900_000 ]
  |> List.iter @@ fun length ->
     let table = Nx.reshape [| -1; length |] a in
     let indices =
       Nx.arange ~start:(-1) ~step:(-1) Int32 (-1 - (count / length))
     in
     let expected = Nx.slice ~axis:0 ~step:(-1) table in
     Check.that "reversed" (Nx.equal expected (Ops.take ~axis:0 ~indices table))

let () =
  test "an index out of range is named before any write" @@ fun () ->
  let a = Nx.zeros Float32 [| 2; 3 |] and src = Nx.scalar Float32 1. in
  let indices = Nx.of_array Int16 [| 2; 2 |] [| 0; -3; -4; 3 |] in
  let saying = [ "index -4, at [1; 0]"; "axis 1 of extent 3" ] in
  Check.invalid ~saying (fun () -> Ops.scatter ~axis:1 ~indices ~src a);
  Check.invalid ~saying (fun () -> Ops.take_along ~axis:1 ~indices a);
  Check.that "nothing is written" (Nx.equal a (Nx.zeros Float32 [| 2; 3 |]));
  Check.invalid ~saying:[ "Ops.take"; "18446744073709551615" ] (fun () ->
      Ops.take ~axis:0 ~indices:(Nx.scalar Uint64 (-1L)) a);
  Check.invalid ~saying:[ "-9223372036854775808" ] (fun () ->
      Ops.take ~axis:0 ~indices:(Nx.scalar Int64 Int64.min_int) a);
  Check.invalid ~saying:[ "extent 0" ] (fun () ->
      Ops.take ~axis:0 ~indices:(Nx.scalar Int4 0) (vector Bit [||]))

let () =
  test "what is refused" @@ fun () ->
  let a = Nx.zeros Int64 [| 2; 3 |] and row = Nx.zeros Int64 [| 3 |] in
  let mismatch saying f = Check.refused ~saying Shape_mismatch f in
  let overlaps f = Check.refused Overlapping f in
  mismatch [ "~indices"; "[3]"; "[2; 3]" ] (fun () ->
      Ops.take_along ~axis:0 ~indices:row a);
  mismatch [ "~src [2; 3]" ] (fun () ->
      Ops.scatter ~axis:0 ~indices:row ~src:a (Nx.copy row));
  mismatch [ "~mask is bit [3]"; "[2]" ] (fun () ->
      Ops.compress ~axis:0 ~mask:(Nx.zeros Bit [| 3 |]) a);
  mismatch [ "~sorted"; "rank 1" ] (fun () -> Ops.search_sorted ~sorted:a row);
  overlaps (fun () -> Ops.take ~out:a ~axis:1 ~indices:row a);
  overlaps (fun () -> Ops.argsort ~out:a a);
  overlaps (fun () -> Ops.scatter ~axis:0 ~indices:(Nx.copy a) ~src:a a);
  overlaps (fun () -> Ops.scatter ~axis:0 ~indices:a ~src:row a);
  Check.invalid ~saying:[ "~indices is float32" ] (fun () ->
      Ops.take ~axis:0 ~indices:(Nx.scalar Float32 0.) a);
  Check.invalid ~saying:[ "Ops.top_k"; "k is 4" ] (fun () -> Ops.top_k 4 a);
  Check.invalid ~saying:[ "k is -1" ] (fun () -> Ops.top_k (-1) a);
  Check.invalid ~saying:[ "2 axes" ] (fun () -> Ops.pad [| (1, 1) |] 0L a);
  Check.invalid ~saying:[ "negative" ] (fun () -> Ops.pad [| (1, -1) |] 0L row);
  Check.invalid (fun () -> Ops.pad [| (max_int, max_int) |] 0L row);
  Check.invalid ~saying:[ "Ops.scatter"; "complex64" ] (fun () ->
      let z = Nx.zeros Complex64 [| 3 |] in
      Ops.scatter ~combine:`Min ~axis:0 ~indices:row ~src:(Nx.copy z) z)

let () =
  test "NaNs and zeros keep their order" @@ fun () ->
  let a = vector Float32 [| 0.; -.nan; -0.; infinity; nan; -1. |] in
  positions [| 5; 0; 2; 3; 1; 4 |] (Ops.argsort a);
  positions [| 1; 4; 3; 0; 2; 5 |] (Ops.argsort ~descending:true a);
  positions [| 1; 4; 3 |] (snd (Ops.top_k 3 a));
  let taken = Ops.take_along ~axis:0 ~indices:(Ops.argsort a) a in
  Check.that "sort is take_along of argsort" (Nx.equal taken (Ops.sort a));
  positions [| 3; 6; 3; 4; 6; 1 |]
    (Ops.search_sorted ~side:`Right ~sorted:taken a)

let () = Check.run ()
