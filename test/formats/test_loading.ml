(* Loading a file that has pending writes. *)

open Check
open Fixtures

let formats =
  let only arrays = List.assoc "a" arrays in
  [
    ("npy", Nx.Npy.save, fun mode path -> Nx.Npy.load ~mode path);
    ( "safetensors",
      (fun path a -> Nx.Safetensors.save path [ ("a", Any a) ]),
      fun mode path -> only (Nx.Safetensors.load ~mode path) );
    ( "npz",
      (fun path a -> Nx.Npy.save_npz path [ ("a", Any a) ]),
      fun _ path -> only (Nx.Npy.load_npz path) );
  ]

let from start = Nx.slice ~axis:0 ~start

(* Calls [f] on a file of zeros, while a copy of other elements into it is held
   up by a work. The copy starts at [first_written] of the file's length. *)
let with_pending_write save first_written f =
  System.with_file "" @@ fun path ->
  save path (Sample.iota Int16 [| 4 |]);
  let src = Arrays.bytes_of (Nx.Buffer.of_string (System.read path)) in
  save path (Nx.zeros Int16 [| 4 |]);
  let dst = Arrays.bytes_of (Nx.Buffer.open_file ~access:Read_write path) in
  let work = Nx.Work.start ~written:[ Any src ] ~read:[] in
  let start = first_written (Nx.shape src).(0) in
  Nx.transfer_async ~src:(from start src) ~dst:(from start dst);
  f path work;
  ignore (Sys.opaque_identity dst)

let whole _ = 0
let data length = length - 8

let for_each_load ?(but = "") name body =
  List.filter (fun (format, _, _) -> format <> but) formats
  |> List.iter @@ fun (format, save, load) ->
     test (format ^ ": " ^ name) @@ fun () ->
     List.iter (fun mode -> body save mode (load mode)) modes

let finishing_soon work f =
  let finish () =
    Thread.delay 0.02;
    Nx.Work.finish work
  in
  let thread = Thread.create finish () in
  Fun.protect ~finally:(fun () -> Thread.join thread) f

let sees_the_write save first_written load =
  with_pending_write save first_written @@ fun path work ->
  finishing_soon work @@ fun () ->
  ints ~expected:[| 0; 1; 2; 3 |] (elements Int16 (load path))

let () =
  for_each_load "a write of the whole file" (fun save _ ->
      sees_the_write save whole);
  for_each_load ~but:"npz" "a write of the elements" (fun save _ ->
      sees_the_write save data)

let () =
  for_each_load ~but:"npz" "only a snapshot waits for the elements"
  @@ fun save mode load ->
  with_pending_write save data @@ fun path work ->
  (match mode with
  | Copy | Map_private -> System.interrupted (fun () -> ignore (load path))
  | Map | Open | Open_in_place -> ignore (load path));
  Nx.Work.finish work

let () =
  for_each_load "a write that fails meanwhile" @@ fun save _ load ->
  with_pending_write save whole @@ fun path work ->
  (* A handler runs only once the load is waiting. *)
  let fail _ = Nx.Work.fail work "fire" in
  Sys.set_signal Sys.sigalrm (Signal_handle fail);
  ignore (Unix.setitimer ITIMER_REAL { it_interval = 0.; it_value = 0.1 });
  lost ~saying:[ "fire" ] (fun () -> load path)

let () =
  for_each_load "an older failure does not spoil a copy" @@ fun save mode load ->
  with_pending_write save whole @@ fun path work ->
  Nx.Work.fail work "fire";
  lost (fun () -> Nx.Buffer.wait (Nx.Buffer.open_file path) Read);
  if mode = Copy then ints ~expected:[| 0; 0; 0; 0 |] (elements Int16 (load path))

let () = run ()
