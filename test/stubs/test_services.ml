(* The C functions beyond the door proper. *)

module Nx = Nx_array
module C = C_services

let () =
  Check.test "dropped wrapped memory does not pile up" @@ fun () ->
  let before = C.releases () in
  for made = 1 to 60 do
    ignore (C.wrap (1 lsl 22) true);
    ignore (Probe.live_bytes ());
    Check.that "few wait to be released" (made - (C.releases () - before) < 30)
  done

let () =
  Check.test "nx_alloc_released" @@ fun () ->
  Check.that "0 bytes" (C_kernels.can_allocate 0);
  Check.that "too many bytes" (not (C_kernels.can_allocate max_int))

let () =
  Check.test "nx_parallel_for calls each task once, nested too" @@ fun () ->
  List.iter
    (fun threads ->
      Arrays.with_threads threads @@ fun () ->
      Check.int ~expected:threads (C.threads ());
      List.iter
        (fun (outer, inner) ->
          Check.ints ~expected:(Array.make (outer * inner) 1)
            (C.visits outer inner))
        [ (0, 5); (5, 0); (1, 1); (1, 10_000); (37, 101) ])
    [ 1; 2; 5 ]

let () =
  Check.test "nx_parallel_for runs tasks at once, after a fork too" @@ fun () ->
  Arrays.with_threads 3 @@ fun () ->
  let meet () = Check.that "three tasks met" (C.meet 3) in
  meet ();
  System.passes_in_child meet

let () =
  Check.test "wrapped memory is a buffer" @@ fun () ->
  let buffer = C.wrap 3 true in
  Nx.set (Arrays.bytes_of buffer) [| 1 |] 43;
  Check.string ~expected:"*+*" (Nx.Buffer.to_string buffer);
  Check.that "C may still reach it" (Nx.Claim.exclusive buffer ignore = None);
  Check.refused Read_only (fun () ->
      Nx.Ops.fill (Arrays.bytes_of (C.wrap 3 false)) 0);
  Check.string ~expected:"" (Nx.Buffer.to_string (C.wrap 0 true));
  let first = C.wrap_static () and second = C.wrap_static () in
  Check.that "two wraps overlap" (Nx.Buffer.overlaps first second);
  Nx.Buffer.free first;
  Check.string ~expected:"static" (Nx.Buffer.to_string second)

let () =
  Check.test "wrapped memory is released once, after its last use" @@ fun () ->
  let check length =
    System.collect ();
    let before = C.releases () in
    let released expected =
      System.collect ();
      Check.int ~expected (C.releases () - before)
    in
    let buffer = C.wrap length true in
    Nx.Claim.shared [ buffer ] (fun () ->
        Nx.Buffer.free buffer;
        released 0);
    released 1;
    let view = Nx.Buffer.view (C.wrap length true) ~first:1 ~length:1 in
    released 1;
    Check.string ~expected:"*" (Nx.Buffer.to_string view);
    released 2
  in
  List.iter check [ 2; 1 lsl 21 ]

let () = Check.run ()
