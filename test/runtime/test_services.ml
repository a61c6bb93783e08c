(* The C functions beyond the door proper. *)

module Nx = Nx_array
module C = C_services

(* First, because after the other tests' forced collections OCaml 5.3 is slow
   to start the next one. *)
let () =
  Check.test "the collector is told of wrapped memory" @@ fun () ->
  let before = C.releases () in
  for made = 1 to 60 do
    ignore (C.wrap (1 lsl 22) true);
    ignore (Probe.live_bytes ());
    Check.that "few wait to be released" (made - (C.releases () - before) < 30)
  done

let show : C.outcome -> string = function
  | Total n -> string_of_int n
  | Answer _ -> "a refusal"
  | Raised exn -> Printexc.to_string exn

let pair x = Nx.full Int16 [| 2 |] x
let operands arrays = Array.of_list (List.map (fun a -> Nx.Any a) arrays)

let unclaimed arrays =
  List.iter (fun a -> Check.int ~expected:0 (Probe.claims (Nx.buffer a))) arrays

let test_reader (name, read, count) =
  let others () = List.init (count - 1) (fun _ -> pair 1) in
  Check.test (name ^ " admits and refuses") (fun () ->
      let last = pair 100 and others = others () in
      let all = operands (others @ [ last ]) in
      Check.equal show ~expected:(Total 0) (read [||]);
      Check.equal show ~expected:(Total (198 + (2 * count))) (read all);
      Nx.Buffer.free (Nx.buffer last);
      Check.equal show ~expected:(Answer Dead_buffer) (read all);
      all.(0) <- Any (Nx.zeros Uint8 [||]);
      Check.equal show ~expected:(Answer Wrong_dtype) (read all);
      unclaimed others);
  Check.test (name ^ " returns what nx_read would raise") (fun () ->
      let last = pair 100 and others = others () in
      let all = operands (others @ [ last ]) in
      let work = Nx.Work.start ~written:[ Any last ] ~read:[] in
      let outcome = ref (C.Total 0) in
      let reraise () =
        outcome := read all;
        match !outcome with Raised exn -> raise exn | _ -> ()
      in
      System.interrupted reraise;
      Check.equal show ~expected:(Raised Sys.Break) !outcome;
      Nx.Work.fail work "no power";
      Check.lost ~saying:[ "no power" ] reraise;
      Check.that "Lost was returned" (Check.contains (show !outcome) "Lost");
      unclaimed (last :: others))

let () =
  List.iter test_reader
    [
      ("nx_try_read", C.try_read, Nx.max_operands);
      ("nx_try_read_each", C.try_read_each, 1000);
    ];
  Check.test "nx_try_read takes no more than nx_read" @@ fun () ->
  Check.equal show ~expected:(Answer Shape_mismatch)
    (C.try_read (operands (List.init (Nx.max_operands + 1) pair)))

let () =
  Check.test "nx_parallel_for calls each task once, nested too" @@ fun () ->
  List.iter
    (fun threads ->
      Nx.set_threads threads;
      Check.int ~expected:threads (C.threads ());
      List.iter
        (fun (outer, inner) ->
          Check.ints ~expected:(Array.make (outer * inner) 1)
            (C.visits outer inner))
        [ (0, 5); (5, 0); (1, 1); (1, 10_000); (37, 101) ])
    [ 1; 2; 5 ]

let () =
  Check.test "nx_parallel_for runs tasks at once, after a fork too" @@ fun () ->
  Nx.set_threads 3;
  let meet () = Check.that "three tasks met" (C.meet 3) in
  meet ();
  System.passes_in_child meet

let () =
  Check.test "the library has the header's version" @@ fun () ->
  let header, library = C.versions () in
  Check.int ~expected:header library

let bytes_of buffer =
  Nx.v Uint8 (Nx.Layout.contiguous [| Nx.Buffer.length buffer |]) buffer

let () =
  Check.test "wrapped memory is a buffer" @@ fun () ->
  let buffer = C.wrap 3 true in
  Nx.set (bytes_of buffer) [| 1 |] 43;
  Check.string ~expected:"*+*" (Nx.Buffer.to_string buffer);
  Check.that "C may still reach it" (Nx.Claim.exclusive buffer ignore = None);
  Check.refused Read_only (fun () -> Nx.Ops.fill (bytes_of (C.wrap 3 false)) 0);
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
