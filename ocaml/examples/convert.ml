(* Converts the float tensors of a checkpoint to one dtype, and says what that
   cost. Scales, other tensors and the metadata pass through unchanged, into one
   safetensors file. The files stay on disk and are streamed, so none has to fit
   in memory. *)

module Nx = Nx_array
module Dtype = Nx_array.Dtype

exception Usage of string

let usage_error format = Printf.ksprintf (fun s -> raise (Usage s)) format

let is_float (type v s) (dtype : (v, s) Dtype.t) =
  match Dtype.kind dtype with Float -> true | _ -> false

let is_cast dtype = is_float dtype && not (Dtype.equal dtype Float8_e8m0fnu)

let size (Nx.Any a) = Dtype.bytes (Nx.dtype a) (Nx.numel a)

(* The C kernel *)

external store_worst_error :
  Nx.any -> Nx.any -> (float, Bigarray.float64_elt) Nx.t -> Nx.answer
  = "convert_worst_error"

let worst_error x y =
  let worst = Nx.create Float64 [||] in
  Nx.check "worst_error" (store_worst_error x y worst) [ x; y; Any worst ];
  Nx.get worst [||]

(* Reporting *)

let human bytes =
  if bytes >= 1e9 then Printf.sprintf "%.2f GB" (bytes /. 1e9)
  else if bytes >= 1e6 then Printf.sprintf "%.1f MB" (bytes /. 1e6)
  else if bytes >= 1e3 then Printf.sprintf "%.1f kB" (bytes /. 1e3)
  else Printf.sprintf "%.0f B" bytes

let on_terminal = Unix.isatty Unix.stderr
let progress line = if on_terminal then Printf.eprintf "\r\027[K%s%!" line

let timed f =
  let start = Unix.gettimeofday () in
  let result = f () in
  (result, Unix.gettimeofday () -. start)

type totals = {
  mutable read : int;  (** The bytes of all the model's tensors. *)
  mutable tensors : int;  (** How many were cast. *)
  mutable bytes : int;  (** What the casts read and wrote. *)
  mutable seconds : float;
  mutable worst : (float * string) option;  (** An error, and its tensor. *)
}

let report ~model ~output ~dtype ~tensors ~seconds totals =
  let file_size path = human (float (Unix.stat path).st_size) in
  Printf.printf "read         %s, %s\n" model (human (float totals.read));
  Printf.printf "wrote        %s, %s\n" output (file_size output);
  Printf.printf "cast         %d of %d tensors to %s\n" totals.tensors tensors
    dtype;
  Option.iter
    (fun (error, name) ->
      Printf.printf "worst error  %.6g, in %S\n" error name;
      Printf.printf "throughput   %s/s read and written by the casts\n"
        (human (float totals.bytes /. Float.max totals.seconds 1e-6)))
    totals.worst;
  Printf.printf "time         %.2f s in all\n" seconds

(* Converting *)

let cast_tensor totals name src dst =
  totals.tensors <- totals.tensors + 1;
  (* Flat if it can be, so that no row is too long for a chunk. *)
  let is_flat = Nx.Layout.is_contiguous (Nx.layout src) in
  let rows a = if is_flat then Nx.reshape [| Nx.numel a |] a else a in
  Nx.Stream.map ~src:(rows src) ~dst:(rows dst) @@ fun ~first:_ ~src ~dst ->
  let _, seconds = timed (fun () -> Nx.Ops.cast ~out:dst (Nx.dtype dst) src) in
  let error = worst_error (Any src) (Any dst) in
  totals.bytes <- totals.bytes + size (Any src) + size (Any dst);
  totals.seconds <- totals.seconds +. seconds;
  match totals.worst with
  | Some (worst, _) when worst >= error -> ()
  | _ -> totals.worst <- Some (error, name)

(* Frees each tensor after its use, since there may be more shards than a
   process can have open. *)
let with_tensor checkpoint name f =
  let (Nx.Any a as tensor) = Nx.Checkpoint.find checkpoint name in
  let result = f tensor in
  Nx.Buffer.free (Nx.buffer a);
  result

let spare ~output path =
  match (Unix.stat output, Unix.stat path) with
  | a, b when a.st_dev = b.st_dev && a.st_ino = b.st_ino ->
      usage_error "the output %s would replace the model" output
  | _ | (exception Unix.Unix_error _) -> ()

(* Safetensors files are left to [file_of], since a folder may hold earlier
   outputs. *)
let spare_model ~output model =
  spare ~output model;
  if Sys.is_directory model then
    Sys.readdir model
    |> Array.iter @@ fun name ->
       if List.mem (Filename.extension name) [ ".npz"; ".json" ] then
         spare ~output (Filename.concat model name)

let leave_out name why =
  Printf.eprintf "convert: %S is left out: %s\n%!" name why;
  None

(* The shard that an opened tensor lies in. *)
let file_of a =
  Scanf.sscanf_opt (Nx.Device.name (Nx.device a)) "file:%s@\000" Fun.id

let convert ~model ~output (Dtype.Any dtype as target) =
  let totals =
    { read = 0; tensors = 0; bytes = 0; seconds = 0.; worst = None }
  in
  let tensors, seconds =
    timed @@ fun () ->
    let checkpoint = Nx.Checkpoint.open_ ~mode:Open model in
    let names = Nx.Checkpoint.names checkpoint in
    spare_model ~output model;
    let describe name =
      try
        with_tensor checkpoint name @@ fun (Any a as tensor) ->
        Option.iter (spare ~output) (file_of a);
        totals.read <- totals.read + size tensor;
        match Nx.dtype a with
        | Complex128 | Int4 | Uint4 | Bit ->
            leave_out name ("safetensors has no " ^ Dtype.name (Nx.dtype a))
        | own ->
            Some (name, (if is_cast own then target else Any own), Nx.shape a)
      with Nx.Bad_file { reason; _ } -> leave_out name reason
    in
    let described = List.filter_map describe names in
    let count = List.length described in
    let step i (name, result) =
      progress (Printf.sprintf "converting tensor %d of %d" (i + 1) count);
      with_tensor checkpoint name @@ fun (Any src) ->
      if is_cast (Nx.dtype src) then
        cast_tensor totals name src (Nx.expect dtype result)
      else Nx.transfer ~src ~dst:(Nx.expect (Nx.dtype src) result)
    in
    Nx.Safetensors.write
      ~metadata:(Nx.Checkpoint.metadata checkpoint)
      output described (List.iteri step);
    count
  in
  progress "";
  report ~model ~output ~dtype:(Dtype.name dtype) ~tensors ~seconds totals

(* Runs [f] on the path of a small checkpoint, which it then removes. *)
let with_sample f =
  let random = Random.State.make [| 0 |] in
  let weights shape =
    Nx.Any (Nx.init Float32 shape (fun _ -> Random.State.float random 2. -. 1.))
  in
  let path = Filename.temp_file "sample" ".safetensors" in
  Fun.protect ~finally:(fun () -> Sys.remove path) @@ fun () ->
  Nx.Safetensors.save path
    [
      ("embedding.weight", weights [| 4096; 256 |]);
      ("dense.weight", weights [| 1024; 256 |]);
      ("dense.bias", weights [| 1024 |]);
      ("positions", Any (Nx.arange Int64 512));
    ];
  f path

(* The command line *)

let float_dtypes =
  List.filter_map
    (fun (Dtype.Any d as any) ->
      if is_float d then Some (Dtype.name d, any) else None)
    Dtype.all

let name_of model =
  let name = Filename.basename model in
  if Sys.file_exists model && Sys.is_directory model then
    Filename.basename (Unix.realpath model)
  else
    Filename.remove_extension
      (Option.value ~default:name
         (Filename.chop_suffix_opt ~suffix:".index.json" name))

let main () =
  let dtype = ref "bfloat16" and output = ref None and models = ref [] in
  let add_model path = models := path :: !models in
  Arg.parse
    (Arg.align
       [
         ( "--dtype",
           Symbol (List.map fst float_dtypes, ( := ) dtype),
           " The dtype to cast to (default: bfloat16)" );
         ( "--output",
           String (fun path -> output := Some path),
           "FILE Where to save (default: NAME.DTYPE.safetensors, in this folder)"
         );
         ("--", Rest add_model, " Ends the options");
       ])
    add_model
    "Usage: convert [OPTION]... [MODEL]\n\
     Casts the float tensors of a checkpoint, or of a small sample.\n\
     MODEL is a safetensors or npz file, an index of shards, or a folder.";
  let run ~name model =
    let default = Printf.sprintf "%s.%s.safetensors" name !dtype in
    let output = Option.value !output ~default in
    convert ~model ~output (List.assoc !dtype float_dtypes)
  in
  match !models with
  | [] -> with_sample (run ~name:"sample")
  | [ model ] -> run ~name:(name_of model) model
  | models -> usage_error "expected one model, got %d" (List.length models)

let () =
  let fail status message =
    progress "";
    prerr_endline ("convert: " ^ message);
    exit status
  in
  try main () with
  | Usage message -> fail 2 message
  | Nx.Bad_file { path; reason } -> fail 1 (path ^ ": " ^ reason)
  | Sys_error message | Invalid_argument message | Nx.Lost message ->
      fail 1 message
  | Out_of_memory -> fail 1 "out of memory"
