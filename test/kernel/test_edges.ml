(* On the host, a loop is cut at its edge guards and into blocks of packed
   elements, and a large kernel into pieces. None may change its results. *)

module Nx = Nx_array
module K = Nx_array_kernel

let () =
  Check.test "a tile with edge guards is proved, and right" @@ fun () ->
  let tiled =
    let open K in
    kernel "tiled"
      (output "y" i32 @-> input "x" i32 @-> value "m" i32 @-> value "n" i32
      @-> nil)
    @@ fun y x m n ->
    let* i = global_id Y * int 2 in
    let* j = global_id X * int 8 in
    for_ (int 0) (int 2) @@ fun p ->
    for_ (int 0) (int 8) @@ fun q ->
    let* at = ((i + p) * n) + j + q in
    when_ (i + p < m && j + q < n) (y.%(at) <- y.%(at) + x.%(at))
  in
  Sample.repeat 200 @@ fun random ->
  let m = 1 + Random.State.int random 9
  and n = 1 + Random.State.int random 70 in
  let x = Sample.iota Int32 [| m; n |] and y = Nx.zeros Int32 [| m; n |] in
  let grid = [| (n / 8) + 1; (m / 2) + 1 |]
  and given = K.[ Array y; Array x; Int m; Int n ] in
  Check.that "proved" (List.for_all Fun.id (K.proved tiled ~grid given));
  K.launch tiled ~grid given;
  Check.that "each element once" (Nx.equal x y)

let () =
  Check.test "a guard that wraps is still obeyed" @@ fun () ->
  let guarded =
    let open K in
    kernel "guarded"
      (output "y" i32 @-> value "a" i32 @-> value "b" i32 @-> value "c" i32
      @-> nil)
    @@ fun y a b c -> when_ ((a * global_id X) + b < c)
      (y.%(global_id X) <- int 1)
  in
  Sample.repeat 2000 @@ fun random ->
  let number () =
    let centre = Sample.pick random [ 0; 0; 1 lsl 26; 1 lsl 30; 1 lsl 31 ] in
    Int32.of_int (centre + Random.State.int random 200 - 100)
  in
  let a = number () and b = number () and c = number () and y = Kit.zeros 100 in
  let given = List.map (fun n -> K.Int (Int32.to_int n)) [ a; b; c ] in
  K.launch guarded ~grid:[| 100 |] (Array y :: given);
  let holds x = Bool.to_int Int32.(add (mul a (of_int x)) b < c) in
  Check.ints ~expected:(Array.init 100 holds) (Kit.to_ints y)

(* Each guard has a side that may wrap, and moves either way. *)
let () =
  Check.test "a tile that crosses an edge runs only its guarded rounds"
  @@ fun () ->
  let rows = 3 and columns = 7 and threads = 4 in
  let tile ~counts_failures =
    let open K in
    kernel "tile"
      (output "y" i32 @-> value "a" i32 @-> value "b" i32 @-> value "c" i32
     @-> value "d" i32 @-> nil)
    @@ fun y a b c d ->
    for_ (int 0) (int rows) @@ fun p ->
    for_ (int 0) (int columns) @@ fun q ->
    let own = at y ((((global_id X * int rows) + p) * int columns) + q) in
    let* is_below = a + global_id X + q < b in
    let guarded =
      when_
        (is_below && c - (p * int 2) <= d + global_id X && p + q > a - b)
        (own := !own + int 1)
    in
    if counts_failures then seq [ guarded; own := !own + int 2 ] else guarded
  in
  [ false; true ]
  |> List.iter @@ fun counts_failures ->
     let kernel = tile ~counts_failures and count = threads * rows * columns in
     Sample.repeat 2000 @@ fun random ->
     let pair () =
       let centre = Sample.pick random [ 0; 0; 1 lsl 31 ] in
       let near () = Int32.of_int (centre + Random.State.int random 17 - 8) in
       (near (), near ())
     in
     let a, b = pair () and c, d = pair () and y = Kit.zeros count in
     let given = List.map (fun n -> K.Int (Int32.to_int n)) [ a; b; c; d ] in
     K.launch kernel ~grid:[| threads |] (Array y :: given);
     let expected i =
       let x = i / (rows * columns) and p = i / columns mod rows in
       let q = i mod columns and plus n k = Int32.add n (Int32.of_int k) in
       Bool.to_int
         (plus a (x + q) < b
         && plus c (-2 * p) <= plus d x
         && Int32.of_int (p + q) > Int32.sub a b)
       + if counts_failures then 2 else 0
     in
     Check.ints ~expected:(Array.init count expected) (Kit.to_ints y)

(* A side of a guard is a parameter plus multiples of the thread, of two
   counters and of their squares. *)
let guarded_loops (p_first, p_end) (q_first, q_end) guards random =
  let threads = 3 and side = 32 and margin = 4 in
  let kernel =
    let open K in
    kernel "loops" (output "y" i32 @-> value "a" i32 @-> value "b" i32 @-> nil)
    @@ fun y a b ->
    for_ (int p_first) (int p_end) @@ fun p ->
    let* p_squared = p * p in
    for_ (int q_first) (int q_end) @@ fun q ->
    let* q_squared = q * q in
    let terms = [ global_id X; p; q; p_squared; q_squared ] in
    let sum = List.fold_left2 (fun sum x k -> sum + (x * int k)) in
    let holds (left, right) = sum a terms left < sum b terms right in
    let all = List.fold_left (fun all guard -> all && holds guard) in
    let row = (global_id X * int side) + p + int margin in
    let own = at y ((row * int side) + q + int margin) in
    when_ (all (holds (List.hd guards)) (List.tl guards)) (own := !own + int 1)
  in
  for _ = 1 to 40 do
    let a = Random.State.int random 31 - 15 and b = Random.State.int random 9 in
    let count = threads * side * side in
    let y = Kit.zeros count in
    K.launch kernel ~grid:[| threads |] [ Array y; Int a; Int b ];
    let expected i =
      let p = (i / side mod side) - margin and q = (i mod side) - margin in
      let terms = [ i / (side * side); p; q; p * p; q * q ] in
      let sum = List.fold_left2 (fun sum x k -> sum + (x * k)) in
      let holds (left, right) = sum a terms left < sum b terms right in
      Bool.to_int
        (p_first <= p && p < p_end && q_first <= q && q < q_end
        && List.for_all holds guards)
    in
    Check.ints ~expected:(Array.init count expected) (Kit.to_ints y)
  done

let () =
  let none = [ 0; 0; 0; 0; 0 ] and q = [ 0; 0; 1; 0; 0 ] in
  let x_and_q = [ 1; 0; 1; 0; 0 ] in
  Check.test "a guarded loop that ends before it starts does nothing" (fun () ->
      Sample.repeat 1 (guarded_loops (0, 2) (5, 2) [ (x_and_q, none) ]));
  Check.test "a guard that fails in every round adds none" (fun () ->
      Sample.repeat 1
        (guarded_loops (0, 2) (0, 3) [ (none, x_and_q); (q, q); (q, x_and_q) ]));
  Check.test "random guards in short loops" @@ fun () ->
  Sample.repeat 30 @@ fun random ->
  let range () = (Random.State.int random 6 - 3, Random.State.int random 8) in
  let linear () = Sample.pick random [ 0; 0; 1; 1; -1; 2 ] in
  let square () = Bool.to_int (Random.State.int random 12 = 0) in
  let side () = [ linear (); linear (); linear (); square (); square () ] in
  let guards =
    List.init (1 + Random.State.int random 3) (fun _ -> (side (), side ()))
  in
  guarded_loops (range ()) (range ()) guards random

let () =
  Check.test "variables, arrays and returns across a large kernel" @@ fun () ->
  let steps = 150 in
  let large =
    let open K in
    kernel "large" (output "y" i32 @-> input "x" i32 @-> value "n" i32 @-> nil)
    @@ fun y x n ->
    let* i = global_id X + n in
    let& total = int 0 in
    private_array "seen" i32 4 @@ fun seen ->
    let scaled = helper "scaled" (value "v" i32 @-> nil) (fun v -> v * i) in
    let rec from k round previous =
      if Stdlib.( = ) k steps then total := !total + previous
      else
        let* next = scaled previous + x.%(i + round + int k) in
        seq
          [
            for_ (int 0) (int 4) (fun q ->
                seen.%(q) <- seen.%(q) + next + x.%(i + q));
            total := !total lxor seen.%(next land int 3);
            (if Stdlib.( = ) k 70 then when_ (global_id X = int 2) return else
              unit);
            from (Stdlib.succ k) round next;
          ]
    in
    seq [ for_ (int 0) (int 2) (fun round -> from 0 round (int 1));
      y.%(global_id X) <- !total ]
  in
  let expected thread =
    let i = thread + 1 and seen = Array.make 4 0 and total = ref 0 in
    for round = 0 to 1 do
      let previous = ref 1 in
      for k = 0 to steps - 1 do
        previous := (!previous * i) + i + round + k;
        Array.mapi_inplace (fun q sum -> sum + !previous + i + q) seen;
        total := !total lxor seen.(!previous land 3)
      done;
      total := !total + !previous
    done;
    if thread = 2 then 0 else Int32.(to_int (of_int !total))
  in
  Check.that "it has pieces" (Check.contains (K.source C large).text "piece_");
  let y = Kit.zeros 4 in
  K.launch large ~grid:[| 4 |]
    [ Array y; Array (Sample.iota Int32 [| 200 |]); Int 1 ];
  Check.ints ~expected:(Array.init 4 expected) (Kit.to_ints y)

let packed (Nx.Dtype.Any dtype as any) =
  Check.test ("guarded runs of " ^ Nx.Dtype.name dtype) @@ fun () ->
  let shifted =
    let open K in
    let open Shaped in
    let n = extent "n" in
    kernel "shifted"
      (output "y" f32 [ n ] @-> input ~dtype:any "x" f32 [ n ]
      @-> value "by" i32 @-> nil)
    @@ fun y x by ->
    let* k = global_id X + by in
    y.%{global_id X} <- if_ (k >= int 0 && k < n) x.%{k} (float 99.)
  in
  Sample.repeat 100 @@ fun random ->
  let n = 1 + Random.State.int random 1500
  and by = Random.State.int random 1200 - 600 in
  let x = Sample.array random dtype (Sample.layout random [| n |])
  and y = Nx.zeros Float32 [| n |] in
  K.launch shifted ~grid:[| n |] [ Array y; Array x; Int by ];
  let values = Arrays.floats x in
  let expected i = if i + by >= 0 && i + by < n then values.(i + by) else 99. in
  Check.floats ~expected:(Array.init n expected) (Nx.to_array y)

let () =
  List.iter packed [ Any Int4; Any Float4_e2m1fn; Any Bit ];
  Check.run ()
