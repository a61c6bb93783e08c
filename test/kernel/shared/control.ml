module K = Nx_array_kernel

(* Checks the integer that each of 40 threads computes from its position. *)
let each_thread (launch : Kit.launcher) body reference =
  let kernel =
    K.(
      kernel "each" (output "out" i32 @-> nil) @@ fun out ->
      let* i = global_id X in
      out.%(i) <- body i)
  in
  let out = Kit.zeros 40 in
  launch kernel ~grid:[| 40 |] ~group:[| 16 |] [ Array out ];
  Check.ints ~expected:(Array.init 40 reference) (Kit.to_ints out)

let positions (launch : Kit.launcher) =
  let grid = [| 5; 4; 3 |] and group = [| 2; 3; 2 |] in
  let kinds =
    [
      (K.global_id, fun id _ -> id);
      (K.local_id, fun id a -> id mod group.(a));
      (K.group_id, fun id a -> id / group.(a));
      (K.group_size, fun _ a -> group.(a));
      (K.grid_size, fun _ a -> grid.(a));
      (K.group_count, fun _ a -> (grid.(a) + group.(a) - 1) / group.(a));
    ]
  in
  let all = List.concat_map (fun (f, _) -> List.map f [ K.X; Y; Z ]) kinds in
  let kernel =
    K.(
      kernel "positions" (output "out" i32 @-> nil) @@ fun out ->
      let* t = (((global_id Z * int 4) + global_id Y) * int 5) + global_id X in
      (* Halving a difference shows a position that is unsigned. *)
      let store k p =
        out.%((t * int 18) + int k) <- (p - int 9) * int 2 / int 2
      in
      seq (List.mapi store all))
  in
  let expected =
    Nx_array.init Int32 [| 3; 4; 5; 6; 3 |] @@ fun i ->
    Int32.of_int (snd (List.nth kinds i.(3)) i.(2 - i.(4)) i.(4) - 9)
  in
  let out = Kit.zeros (60 * 18) in
  launch kernel ~grid ~group [ Array out ];
  Check.ints ~expected:(Kit.to_ints expected) (Kit.to_ints out)

let collatz launch =
  let rec steps n =
    if n = 1 then 0 else 1 + steps (if n mod 2 = 0 then n / 2 else (3 * n) + 1)
  in
  each_thread launch
    K.(
      fun i ->
        let& n = i + int 1 in
        let& count = int 0 in
        let* _ =
          while_
            (let* now = !n in
             now <> int 1)
            (seq
               [
                 n :=
                   if_ (!n mod int 2 = int 0) (!n / int 2)
                     ((int 3 * !n) + int 1);
                 count := !count + int 1;
               ])
        in
        !count)
    (fun i -> steps (i + 1))

let bounds_once launch =
  each_thread launch
    K.(
      fun i ->
        let& stop = i in
        let& sum = int 0 in
        let* _ =
          for_ (int (-2)) !stop @@ fun j ->
          seq
            [
              stop := !stop - int 1;
              for_ (int64 0L) (int64 3L) (fun k ->
                  sum := !sum + j + cast i32 k);
            ]
        in
        !sum)
    (fun i -> List.fold_left ( + ) 0 (List.init (i + 2) (fun j -> (3 * j) - 3)))

let order launch =
  each_thread launch
    K.(
      fun i ->
        let& x = i in
        let next =
          let* _ = x := !x + int 1 in
          !x
        in
        let* digits = !x + (next * int 100) + (next * int 10_000) in
        let* _ = i > int 20 && next > int 0 in
        let* _ = i > int 30 || next > int 0 in
        digits + (!x * int 1_000_000))
    (fun i ->
      let last = i + 2 + Bool.to_int (i > 20) + Bool.to_int (i <= 30) in
      i + ((i + 1) * 100) + ((i + 2) * 10_000) + (last * 1_000_000))

let helpers launch =
  let least_factor =
    K.(
      helper_with_return "least_factor" (value "n" i32 @-> nil) @@ fun give n ->
      let* _ = for_ (int 2) n (fun d -> when_ (n mod d = int 0) (give d)) in
      n)
  in
  let rec reference n d =
    if d >= n then n else if n mod d = 0 then d else reference n (d + 1)
  in
  each_thread launch
    K.(
      fun i ->
        private_array "seen" i32 4 @@ fun seen ->
        let note =
          helper "note" (value "k" i32 @-> nil) @@ fun k ->
          seq [ when_ (k = int 2) return; seen.%(k) <- least_factor (i + k) ]
        in
        let* _ = for_ (int 0) (length seen) note in
        seen.%(int 0) + (int 100 * seen.%(int 2)) + (int 1000 * seen.%(int 3)))
    (fun i -> reference i 2 + (1000 * reference (i + 3) 2))

let private_zeros launch =
  each_thread launch
    K.(
      fun i ->
        let& sum = int 0 in
        let* _ =
          for_ (int 0) (int 5) @@ fun j ->
          private_array "flags" boolean 3 @@ fun flags ->
          let count k = sum := !sum + cast i32 flags.%(k) in
          seq
            [
              flags.%((i + j) mod int 3) <- bool true;
              for_ (int 0) (int 3) count
            ]
        in
        !sum)
    (fun _ -> 5)

let early_return (launch : Kit.launcher) =
  let kernel =
    K.(
      kernel "early" (output "out" i32 @-> nil) @@ fun out ->
      let i = global_id X in
      seq [ when_ (i >= length out) return; out.%(i) <- i ])
  in
  let out = Kit.zeros 10 in
  launch kernel ~grid:[| 64 |] [ Array out ];
  Check.ints ~expected:(Array.init 10 Fun.id) (Kit.to_ints out)

let histogram (launch : Kit.launcher) =
  let kernel =
    K.(
      kernel "histogram" (output "bins" i32 @-> input "x" i32 @-> nil)
      @@ fun bins x ->
      let* _ = atomic Add (at bins x.%(global_id X)) (int 1) in
      unit)
  in
  let values = Array.init 20_000 (fun i -> i * i mod 13) in
  let expected = Array.make 13 0 and bins = Kit.zeros 13 in
  Array.iter (fun v -> expected.(v) <- expected.(v) + 1) values;
  launch kernel ~grid:[| 20_000 |] [ Array bins; Array (Kit.ints values) ];
  Check.ints ~expected (Kit.to_ints bins)

let atomics (launch : Kit.launcher) =
  let update op place = K.atomic op place (K.int (-6)) in
  let swap seen place = K.(compare_and_swap place ~seen:(int seen) (int 9)) in
  let cases =
    [
      (update Add, 6);
      (update Sub, 18);
      (update Min, -6);
      (update Max, 12);
      (update And, 12 land -6);
      (update Or, 12 lor -6);
      (update Xor, 12 lxor -6);
      (update Exchange, -6);
      (swap 12, 9);
      (swap 11, 12);
    ]
  in
  let kernel =
    K.(
      kernel "atomics" (output "cells" i32 @-> output "old" i32 @-> nil)
      @@ fun cells old ->
      seq
        (List.mapi (fun k (op, _) -> old.%(int k) <- op (at cells (int k)))
           cases))
  in
  let twelves = Array.make 10 12 in
  let cells = Kit.ints twelves and old = Kit.zeros 10 in
  launch kernel ~grid:[| 1 |] [ Array cells; Array old ];
  Check.ints ~expected:(Array.of_list (List.map snd cases)) (Kit.to_ints cells);
  Check.ints ~expected:twelves (Kit.to_ints old)

let hidden_atomics (launch : Kit.launcher) =
  let kernel =
    K.(
      kernel "hidden"
        (output "a" i32 @-> output "b" i32 @-> output "c" i32 @-> nil)
      @@ fun a b c ->
      let zero = int 0 in
      let bump =
        helper "bump" (value "x" i32 @-> nil) (atomic Add (at c zero))
      in
      let* _ = seq [ b.%(zero) <- int 5; c.%(zero) <- int 7 ] in
      let* _ = atomic Add (at a zero) (atomic Add (at b zero) (bump (int 1))) in
      a.%(int 1) <- b.%(zero) + c.%(zero))
  in
  let a = Kit.zeros 2 in
  launch kernel ~grid:[| 1 |]
    [ Array a; Array (Kit.zeros 1); Array (Kit.zeros 1) ];
  Check.ints ~expected:[| 5; 20 |] (Kit.to_ints a)

let hostile =
  [ "half"; "thread"; "device"; "kernel"; "int"; "x'"; "x'"; "a.b"; "a_b"; "" ]
  @ [ "1"; "__"; "nx"; "nx_inside"; "nx_add_i32"; "words"; "x_1"; "λ"; "\xff" ]
  @ [ "*/\n#error injected\n/*"; "a\000b"; "x = 0; //\\"; String.make 5000 'n' ]

let names (launch : Kit.launcher) =
  let step sum name next =
    let open K in
    let box = record name (member name i32 ** member name i32) in
    let twice = helper name (value name box @-> nil) @@ fun b ->
      let x, y = fields box b in
      x + y
    in
    let* x = named name (twice (make box (sum, int 1))) in
    private_array name i32 1 @@ fun a ->
    let* _ = for_ ~name (int 0) (int 1) (fun i -> a.%(i) <- x) in
    next a.%(int 0)
  in
  let rec chain sum finish = function
    | [] -> finish sum
    | name :: rest -> step sum name (fun sum -> chain sum finish rest)
  in
  let name = "kernel */\n#error injected" in
  let kernel =
    K.(
      kernel name (output name i32 @-> value name i32 @-> nil)
      @@ fun out start ->
      chain start (fun sum -> out.%(int 0) <- sum) hostile)
  in
  let out = Kit.zeros 1 in
  launch kernel ~grid:[| 1 |] [ Array out; Int 100 ];
  Check.ints ~expected:[| 100 + List.length hostile |] (Kit.to_ints out)

let register launch =
  List.iter
    (fun (name, test) -> Check.test name (fun () -> test launch))
    [
      ("positions, in a grid of partial groups", positions);
      ("while, if and mutable variables", collatz);
      ("a loop's bounds are evaluated once", bounds_once);
      ("operands go from left to right, and logic is lazy", order);
      ("helpers capture, nest and return", helpers);
      ("a private array starts as zeros each time", private_zeros);
      ("return ends a thread", early_return);
      ("an atomic histogram", histogram);
      ("each atomic gives the old value", atomics);
      ("atomics in helpers and in other atomics", hidden_atomics);
      ("hostile names", names);
    ]
