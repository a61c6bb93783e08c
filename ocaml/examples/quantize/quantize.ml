(* Quantises the matrices of a safetensors checkpoint, with one scale for each
   block of 32 weights, and reports the size and the error. Views and [Ops] do
   all the work: no OCaml loop touches an element. *)

module Nx = Nx_array
module Dtype = Nx_array.Dtype
module Ops = Nx_array.Ops

let block = 32
let scalar x = Nx.full Float32 [||] x
let value a = Nx.get a [||]
let size a = Dtype.bytes (Nx.dtype a) (Nx.Layout.numel (Nx.layout a))

type ('v, 's) quantized = {
  codes : ('v, 's) Nx.t;  (** A row for each block. *)
  scales : (float, Dtype.bfloat16_elt) Nx.t;  (** A column. *)
}

(* A block's scale takes its greatest magnitude to the greatest code. *)
let quantize (type v s) (dtype : (v, s) Dtype.t) blocks =
  let greatest =
    Ops.cast Float32 (Nx.full dtype [||] (Dtype.max_value dtype))
  in
  let peaks = Ops.max ~axes:[ 1 ] ~keep_dims:true (Ops.abs blocks) in
  (* The floor keeps a block of zeros from dividing by zero. *)
  let scales =
    Ops.cast Bfloat16 (Ops.maximum (Ops.div peaks greatest) (scalar 0x1p-126))
  in
  let scaled = Ops.div blocks (Ops.cast Float32 scales) in
  (* A cast to a float rounds, but one to an integer truncates. *)
  let rounded =
    match Dtype.kind dtype with
    | Float -> scaled
    | _ -> Ops.round ~out:scaled scaled
  in
  { codes = Ops.cast dtype rounded; scales }

let dequantize { codes; scales } =
  let blocks = Ops.cast Float32 codes in
  Ops.mul ~out:blocks blocks (Ops.cast Float32 scales)

(* Measuring *)

type cost = {
  matrices : int;
  bytes : int;
  signal : float;  (** The sum of the squares of the weights. *)
  noise : float;  (** That of their errors. *)
  worst : float;
}

let nothing = { matrices = 0; bytes = 0; signal = 0.; noise = 0.; worst = 0. }

let combine a b =
  {
    matrices = a.matrices + b.matrices;
    bytes = a.bytes + b.bytes;
    signal = a.signal +. b.signal;
    noise = a.noise +. b.noise;
    worst = Float.max a.worst b.worst;
  }

let is_quantized (type v s) (a : (v, s) Nx.t) =
  match (Dtype.kind (Nx.dtype a), Nx.shape a) with
  | Float, [| rows; columns |] -> rows * columns > 0 && columns mod block = 0
  | _ -> false

let measure (Dtype.Any dtype) (name, Nx.Any a) =
  if not (is_quantized a) then { nothing with bytes = size a }
  else
    let blocks = Nx.reshape [| -1; block |] (Ops.cast Float32 a) in
    let energy x = value (Ops.sum Float64 (Ops.mul x x)) in
    let signal = energy blocks in
    if not (Float.is_finite signal) then
      failwith (Printf.sprintf "%S has a NaN, infinite or huge weight" name);
    let quantized = quantize dtype blocks in
    let errors = dequantize quantized in
    let errors = Ops.abs ~out:errors (Ops.sub ~out:errors errors blocks) in
    {
      matrices = 1;
      bytes = size quantized.codes + size quantized.scales;
      signal;
      noise = energy errors;
      worst = value (Ops.max errors);
    }

let report dtypes model =
  let tensors = Nx.Safetensors.load ~mode:Map model in
  let before = List.fold_left (fun n (_, Nx.Any a) -> n + size a) 0 tensors in
  if not (List.exists (fun (_, Nx.Any a) -> is_quantized a) tensors) then
    failwith (model ^ " has no float matrix whose rows are whole blocks of 32");
  Printf.printf "%d tensors, %d bytes\n" (List.length tensors) before;
  Printf.printf "%-14s %8s %12s %8s %10s %12s\n%!" "dtype" "matrices" "bytes"
    "smaller" "rms error" "worst error";
  dtypes
  |> List.iter @@ fun (Dtype.Any dtype as target) ->
     let cost =
       List.fold_left combine nothing (List.map (measure target) tensors)
     in
     let error =
       if cost.noise = 0. then 0. else sqrt (cost.noise /. cost.signal)
     in
     Printf.printf "%-14s %8d %12d %7.2fx %9.3f%% %12.5g\n%!" (Dtype.name dtype)
       cost.matrices cost.bytes
       (float before /. float cost.bytes)
       (100. *. error) cost.worst

(* The command line *)

let targets =
  List.map
    (fun (Dtype.Any dtype as target) -> (Dtype.name dtype, target))
    [ Any Int4; Any Float4_e2m1fn; Any Float8_e4m3fn ]

let usage =
  "Usage: quantize [--dtype DTYPE] MODEL.safetensors\n\
   Reports the size and the error of a checkpoint with quantised matrices."

let () =
  let dtypes = ref (List.map snd targets) and models = ref [] in
  let choose name = dtypes := [ List.assoc name targets ] in
  let options =
    [ ("--dtype", Arg.Symbol (List.map fst targets, choose), " Only this one") ]
  in
  Arg.parse options (fun path -> models := path :: !models) usage;
  let fail message =
    prerr_endline ("quantize: " ^ message);
    exit 1
  in
  match !models with
  | [ model ] -> (
      try report !dtypes model with
      | Nx.Bad_file { path; reason } -> fail (path ^ ": " ^ reason)
      | Sys_error message | Failure message -> fail message
      | Out_of_memory -> fail "out of memory")
  | _ ->
      Arg.usage options usage;
      exit 2
