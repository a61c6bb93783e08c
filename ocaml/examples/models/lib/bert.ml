module Nx = Nx_array
module Ops = Nx.Ops

type floats = (float, Bigarray.float32_elt) Nx.t

type t = {
  device : Nx.Device.t;
  words : floats;
  positions : floats;
  norm : floats -> floats;
  layers : (floats option -> floats -> floats) list;
}

(* An output that nothing else reads is updated in place. *)
let ( += ) a b = Ops.add ~out:a a b

let linear get names =
  let joined suffix = Ops.concat ~axis:0 (List.map (get suffix) names) in
  let weight = Nx.transpose (joined ".weight") and bias = joined ".bias" in
  fun x -> Ops.Infix.(x *@ weight) += bias

let layer_norm ~epsilon get name =
  let scale = get ".weight" name and bias = get ".bias" name in
  fun x -> Ops.layer_norm ~out:x ~scale ~bias ~epsilon x

(* [qkv] has the queries, the keys and the values of each token side by side. *)
let attention ~heads mask qkv =
  let count = Nx.dim qkv 0 and length = Nx.dim qkv 1 in
  let split = Nx.reshape [| count; length; 3; heads; -1 |] qkv in
  let part k = Nx.swap_axes 1 2 (Nx.index ~axis:2 k split) in
  let size = Nx.dim split 4 in
  let queries = Ops.Infix.(part 0 *$ (1. /. sqrt (float size))) in
  let scores = Ops.Infix.(queries *@ Nx.swap_axes 2 3 (part 1)) in
  let scores = Option.fold mask ~none:scores ~some:(( += ) scores) in
  let weights = Ops.softmax ~out:scores scores in
  let mixed =
    Nx.create ~device:(Nx.device qkv) Float32 [| count; length; heads; size |]
  in
  ignore (Ops.matmul ~out:(Nx.swap_axes 1 2 mixed) Float32 weights (part 2));
  Nx.reshape [| count; length; -1 |] mixed

let layer ~heads ~epsilon get =
  let own name = "attention.self." ^ name in
  let qkv = linear get [ own "query"; own "key"; own "value" ]
  and mix = linear get [ "attention.output.dense" ]
  and norm_mixed = layer_norm ~epsilon get "attention.output.LayerNorm"
  and widen = linear get [ "intermediate.dense" ]
  and narrow = linear get [ "output.dense" ]
  and norm = layer_norm ~epsilon get "output.LayerNorm" in
  fun mask x ->
    let attended = Nx.tidy (fun () -> attention ~heads mask (qkv x)) in
    let x = norm_mixed (mix attended += x) in
    let wide = widen x in
    norm (narrow (Ops.gelu ~out:wide wide) += x)

let check_settings folder =
  let off = List.map (fun name -> (name, "false")) in
  Folder.assume folder
    ([ ("hidden_act", "gelu"); ("position_embedding_type", "absolute") ]
    @ off [ "is_decoder" ]);
  let others =
    [ "cls_token"; "max_tokens"; "mean_sqrt_len_tokens"; "weightedmean_tokens" ]
  in
  Folder.assume ~file:"1_Pooling/config.json" folder
    ([ ("pooling_mode_mean_tokens", "true"); ("pooling_mode", "mean") ]
    @ off (List.map (( ^ ) "pooling_mode_") ("lasttoken" :: others)));
  Folder.assume ~file:"modules.json" folder
    [ ("2/path", "2_Normalize"); ("3/path", "nothing") ]

let load ~device folder =
  check_settings folder;
  let heads = Folder.divisor folder "num_attention_heads" ~of_:"hidden_size"
  and epsilon = Folder.number folder [ "layer_norm_eps" ]
  and checkpoint = Folder.checkpoint folder in
  let get prefix suffix name =
    Nx.Checkpoint.get ~device Float32 checkpoint (prefix ^ name ^ suffix)
  in
  let table name = get "embeddings." "_embeddings.weight" name in
  let layer i =
    layer ~heads ~epsilon (get (Printf.sprintf "encoder.layer.%d." i))
  in
  {
    device;
    words = table "word";
    (* Every token is of the first type. *)
    positions = table "position" += Nx.index ~axis:0 0 (table "token_type");
    norm = layer_norm ~epsilon (get "embeddings.") "LayerNorm";
    layers = List.init (Folder.count folder "num_hidden_layers") layer;
  }

let most_tokens t = Nx.dim t.positions 0

let embed t sentences =
  Nx.tidy @@ fun () ->
  let count = Array.length sentences in
  let length = Array.fold_left max 0 (Array.map Array.length sentences) in
  (* A row for each sentence, padded to the longest. *)
  let padded dtype ~padding value =
    let entry s i = if i < Array.length s then value s.(i) else padding in
    Array.init (count * length) (fun k ->
        entry sentences.(k / length) (k mod length))
    |> Nx.of_array dtype [| count; length |]
    |> Nx.to_device t.device
  in
  let indices = padded Int32 ~padding:0l Int32.of_int
  and is_real = padded Float32 ~padding:0. (Fun.const 1.) in
  (* No token attends to padding: the logarithm of 0 is minus infinity. *)
  let mask =
    if Array.for_all (fun s -> Array.length s = length) sentences then None
    else Some (Nx.reshape [| count; 1; 1; length |] (Ops.log is_real))
  in
  let words = Ops.take ~axis:0 ~indices t.words in
  let first = t.norm (words += Nx.slice ~axis:0 ~stop:length t.positions) in
  let next x layer = Nx.tidy (fun () -> layer mask x) in
  let states = List.fold_left next first t.layers in
  let open Ops.Infix in
  let sums = Nx.index ~axis:1 0 (Nx.unsqueeze ~axis:1 is_real *@ states) in
  sums / Ops.sqrt (Ops.sum ~axes:[ 1 ] ~keep_dims:true Float32 (sums * sums))
