(* Barriers and threadgroup arrays on the host, where a thread leaves its
   function at each barrier and must come back with all that it had. *)

module K = Nx_array_kernel

let run ?(group = 8) ?(groups = 3) kernel =
  let out = Kit.zeros (group * groups) in
  K.launch kernel ~grid:[| group * groups |] ~group:[| group |] [ Array out ];
  Kit.to_ints out

let sharing body =
  K.(
    kernel "sharing" (output "out" i32 @-> nil) @@ fun out ->
    threadgroup_array "tile" i32 8 @@ fun tile -> body out tile)

(* The value that the next thread of the group gives. *)
let passed_on tile x =
  K.(
    let* _ = seq [ barrier; tile.%(local_id X) <- x; barrier ] in
    tile.%((local_id X + int 1) mod int 8))

let ahead steps i = (i / 8 * 8) + ((i + steps) mod 8)

let () =
  Check.test "a tiled transposition, on any number of threads" @@ fun () ->
  let rows = 301 and columns = 420 in
  let a = Sample.iota Float32 [| rows; columns |] in
  let launch grid out =
    K.launch Cooperative.transpose ~grid ~group:[| 8; 8 |]
      [ Array out; Array a; Int rows; Int columns ]
  in
  [ 1; 5; Nx_array.threads () ]
  |> List.iter (fun count ->
         Arrays.with_threads count @@ fun () ->
         let out = Nx_array.zeros Float32 [| columns; rows |] in
         launch [| 424; 304 |] out;
         Check.that "transposed" (Nx_array.equal out (Nx_array.transpose a)));
  Check.invalid ~saying:[ "whole groups" ] (fun () ->
      launch [| 8; 9 |] (Nx_array.copy a))

let () =
  Check.test "loops, variables and private arrays outlast barriers" @@ fun () ->
  let kernel =
    sharing @@ fun out tile ->
    K.(
      private_array "seen" i32 3 @@ fun seen ->
      let& x = global_id X in
      let& rounds = int 0 in
      let pass = x := passed_on tile !x in
      seq
        [
          for_ (int 0) (int 3) (fun k -> seq [ pass; seen.%(k) <- !x ]);
          while_ (!rounds < int 2) (seq [ pass; rounds := !rounds + int 1 ]);
          out.%(global_id X) <- (seen.%(int 1) * int 100) + !x;
        ])
  in
  Check.ints
    ~expected:(Array.init 24 (fun i -> (ahead 2 i * 100) + ahead 5 i))
    (run kernel)

let () =
  Check.test "barriers in helpers, in operands and in arms" @@ fun () ->
  let pair = K.(record "pair" (member "a" i32 ** member "b" i32)) in
  let _, (none, some) =
    K.(variant "option" (case "None" no_member ++ case "Some" (member "x" i32)))
  in
  let kernel =
    sharing @@ fun out tile ->
    K.(
      let once = helper "once" (value "x" i32 @-> nil) (passed_on tile) in
      let both =
        helper "both" (value "x" i32 @-> nil) @@ fun x ->
        make pair (once x, once (once x))
      in
      let& x = global_id X in
      let* result = both !x in
      let a, b = fields pair result in
      out.%(global_id X) <-
        match_ (inject some a)
          [
            on none (fun () -> int 0);
            on some (fun a -> (a * int 10_000) + (once b * int 100) + !x);
          ])
  in
  let expected i = (ahead 1 i * 10_000) + (ahead 3 i * 100) + i in
  Check.ints ~expected:(Array.init 24 expected) (run kernel)

let () =
  Check.test "a thread that returns keeps no other waiting" @@ fun () ->
  let kernel =
    sharing @@ fun out tile ->
    K.(
      seq
        [
          tile.%(local_id X) <- int 5;
          when_ (local_id X < int 6) return;
          barrier;
          out.%(global_id X) <- tile.%(int 0);
        ])
  in
  Check.ints ~expected:[| 0; 0; 0; 0; 0; 0; 5; 5 |] (run ~groups:1 kernel)

let () =
  Check.test "a missing barrier or an unwritten element shows" @@ fun () ->
  let racy first =
    sharing @@ fun out tile ->
    K.(
      seq
        [
          first;
          tile.%(local_id X) <- int 5;
          out.%(global_id X) <- tile.%(int 3);
        ])
  in
  Check.ints
    ~expected:[| -1; -1; -1; 5; 5; 5; 5; 5 |]
    (run ~groups:1 (racy K.unit));
  Check.ints
    ~expected:[| 5; 5; 5; 5; -1; -1; -1; -1 |]
    (run ~groups:1 (racy K.barrier))

let () =
  Check.test "an index outside a threadgroup array is caught" @@ fun () ->
  let kernel =
    sharing @@ fun out tile ->
    K.(out.%(global_id X) <- tile.%(passed_on tile (local_id X) + int 1))
  in
  Check.invalid ~saying:[ "tile"; "index 8" ] (fun () -> run kernel)

let () =
  Check.test "the largest group, with the most private memory" @@ fun () ->
  let kernel =
    K.(
      kernel "large" (output "out" i32 @-> nil) @@ fun out ->
      private_array "own" i32 65_536 @@ fun own ->
      let last = int 65_535 in
      seq
        [
          own.%(last) <- global_id X;
          barrier;
          out.%(global_id X) <- own.%(last) + own.%(int 0);
        ])
  in
  Check.ints ~expected:(Array.init 1024 Fun.id)
    (run ~group:1024 ~groups:1 kernel)

let () = Check.run ()
