(* Our side of bench.py. Each command prints seconds, and then its peak memory
   in MiB. *)

module Nx = Nx_array

let timed f =
  let start = Unix.gettimeofday () in
  ignore (Sys.opaque_identity (f ()));
  Unix.gettimeofday () -. start

let peak_mib () = try System.peak_mib () with Sys_error _ -> nan
let floats mode path = Nx.expect Float32 (Nx.Npy.load ~mode path)

let convert input output =
  let src = floats Open input in
  Nx.Npy.write output Float16 (Nx.shape src) @@ fun dst ->
  Nx.Stream.map ~src ~dst (fun ~first:_ ~src ~dst ->
      ignore (Nx.Ops.cast ~out:dst Float16 src))

(* A fixed amount of arithmetic: waiting on the clock would hide a busy core. *)
let compute steps =
  let x = ref 1 in
  for i = 1 to steps do
    x := (!x * 31) lxor i
  done;
  ignore (Sys.opaque_identity !x)

(* Updates a file of one axis in place, with as much work as transfer. *)
let overlap path ~mib =
  Nx.set_threads 1;
  let a = floats Open_in_place path and rows = mib lsl 18 in
  let chunks = (Nx.shape a).(0) / rows in
  let buffer = Nx.zeros Float32 [| rows |] in
  let serial steps () =
    for k = 0 to chunks - 1 do
      let part = Nx.slice ~axis:0 ~start:(k * rows) ~stop:((k + 1) * rows) a in
      Nx.transfer ~src:part ~dst:buffer;
      compute steps;
      Nx.transfer ~src:buffer ~dst:part
    done
  in
  let least f = List.fold_left min infinity (List.init 3 (fun _ -> timed f)) in
  let transfers = least (serial 0) in
  let step = least (fun () -> compute 10_000_000) /. 1e7 in
  let steps = int_of_float (transfers /. float chunks /. step) in
  let streamed () =
    Nx.Stream.update ~chunk_bytes:(4 * rows) a (fun ~first:_ _ -> compute steps)
  in
  let work () = compute (steps * chunks) in
  [ transfers; least work; least (serial steps); least streamed ]

(* Each copy reads what the one before wrote, and all wait for a first work. *)
let queue length =
  let a = Nx.zeros Int32 [| length + 1 |] in
  let cell i = Nx.index ~axis:0 i a in
  let work = Nx.Work.start ~written:[ Any (cell 0) ] ~read:[] in
  for i = 1 to length do
    Nx.transfer_async ~src:(cell (i - 1)) ~dst:(cell i)
  done;
  Nx.Work.finish work;
  Nx.Buffer.wait (Nx.buffer a) Read

(* Copies into each row or column of one array, all behind a first work. *)
let fan_in ~axis count =
  let a = Nx.zeros Int32 (if axis = 0 then [| count; 2 |] else [| 2; count |]) in
  let src = Nx.zeros Int32 [| 2 |] in
  let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
  for i = 0 to count - 1 do
    Nx.transfer_async ~src ~dst:(Nx.index ~axis i a)
  done;
  Nx.Work.finish work;
  Nx.Buffer.wait (Nx.buffer a) Read

(* Writes ones to the first [width] columns of a file's matrix. *)
let columns path ~dtype ~width =
  let (Any a) = Nx.Npy.load ~mode:Open_in_place ?dtype path in
  let dst = Nx.slice ~axis:1 ~stop:width a in
  let src = Nx.full a.dtype (Nx.shape dst) (Nx.Dtype.of_float a.dtype 1.) in
  timed (fun () -> Nx.transfer ~src ~dst)

let load mode path =
  match Filename.extension path with
  | ".npy" -> [ ("a", Nx.Npy.load ~mode path) ]
  | ".npz" -> Nx.Npy.load_npz path
  | _ -> Nx.Safetensors.load ~mode path

let save path arrays =
  match (Filename.extension path, arrays) with
  | ".npy", [ (_, Nx.Any a) ] -> Nx.Npy.save path a
  | ".npz", _ -> Nx.Npy.save_npz path arrays
  | _ -> Nx.Safetensors.save path arrays

let () =
  let seconds =
    match List.tl (Array.to_list Sys.argv) with
    | [ "convert"; input; output ] -> [ timed (fun () -> convert input output) ]
    | [ "overlap"; path; mib ] -> overlap path ~mib:(int_of_string mib)
    | [ "queue"; length ] -> [ timed (fun () -> queue (int_of_string length)) ]
    | [ "fan_in"; axis; count ] ->
        let axis = int_of_string axis and count = int_of_string count in
        [ timed (fun () -> fan_in ~axis count) ]
    | [ "columns"; path; name; width ] ->
        let is_named (Nx.Dtype.Any dtype) = Nx.Dtype.name dtype = name in
        let dtype = List.find_opt is_named Nx.Dtype.all in
        [ columns path ~dtype ~width:(int_of_string width) ]
    | [ "open"; path ] ->
        ignore (load Open path);
        List.map (fun mode -> timed (fun () -> load mode path)) [ Map; Open ]
    | [ "checkpoint"; path ] ->
        [ timed (fun () -> Nx.Checkpoint.(names (open_ path))) ]
    | [ "copy"; input; output ] ->
        let arrays = ref [] in
        let loading = timed (fun () -> arrays := load Copy input) in
        [ loading; timed (fun () -> save output !arrays) ]
    | _ -> invalid_arg "usage: see bench.py"
  in
  List.iter (Printf.printf "%f ") (seconds @ [ peak_mib () ])
