module Nx = Nx_array
module Ops = Nx.Ops

type floats = (float, Bigarray.float32_elt) Nx.t

(* What every layer needs to know of the tokens that are being read. *)
type batch = { first : int; cos : floats; sin : floats; mask : floats option }

type t = {
  device : Nx.Device.t;
  words : Nx.any;
  layers : (batch -> floats -> floats -> floats) list;
  head : floats -> floats;
  shared_heads : int;  (** Heads of keys and values. Each serves several. *)
  frequencies : floats;
}

type text = { model : t; caches : floats list; mutable length : int }

(* An output that nothing else reads is updated in place. *)
let ( += ) a b = Ops.add ~out:a a b
let ( *= ) a b = Ops.mul ~out:a a b

(* Turns elements [i] and [i + size / 2] of each head, as a point in a plane. *)
let rotate { cos; sin; _ } x =
  let halves = Nx.reshape [| Nx.dim x 0; Nx.dim x 1; 2; -1 |] x in
  let swapped = Ops.mul (Nx.slice ~axis:2 ~step:(-1) halves) sin in
  ignore ((halves *= cos) += swapped)

(* [cache] is [[|2; shared heads; capacity; size|]]: keys, then values. *)
let attention ~heads batch cache qkv =
  let count = Nx.dim qkv 0 in
  let shared = Nx.dim cache 1 and size = Nx.dim cache 3 in
  let all = Nx.swap_axes 0 1 (Nx.reshape [| count; -1; size |] qkv) in
  rotate batch (Nx.slice ~axis:0 ~stop:(heads + shared) all);
  let seen = Nx.slice ~axis:2 ~stop:(batch.first + count) cache in
  let fresh = Nx.slice ~axis:0 ~start:heads all in
  Nx.transfer
    ~src:(Nx.reshape [| 2; shared; count; size |] fresh)
    ~dst:(Nx.slice ~axis:2 ~start:batch.first seen);
  let open Ops.Infix in
  let cached k = Nx.unsqueeze ~axis:1 (Nx.index ~axis:0 k seen) in
  let queries = Nx.slice ~axis:0 ~stop:heads all *$ (1. /. sqrt (float size)) in
  let queries = Nx.reshape [| shared; -1; count; size |] queries in
  let scores = queries *@ Nx.swap_axes 2 3 (cached 0) in
  let scores = Option.fold batch.mask ~none:scores ~some:(( += ) scores) in
  let mixed = Ops.softmax ~out:scores scores *@ cached 1 in
  Nx.reshape [| count; -1 |] (Nx.contiguous (Nx.permute [| 2; 0; 1; 3 |] mixed))

let layer ~heads ~linear ~norm i =
  let prefix = Printf.sprintf "model.layers.%d." i in
  let linear part names =
    linear (List.map (fun name -> prefix ^ part ^ name ^ "_proj") names)
  in
  let norm_input = norm (prefix ^ "input_layernorm")
  and qkv = linear "self_attn." [ "q"; "k"; "v" ]
  and mix = linear "self_attn." [ "o" ]
  and norm_mixed = norm (prefix ^ "post_attention_layernorm")
  and widen = linear "mlp." [ "gate"; "up" ]
  and narrow = linear "mlp." [ "down" ] in
  fun batch cache x ->
    let x = mix (attention ~heads batch cache (qkv (norm_input x))) += x in
    let wide = Nx.reshape [| Nx.dim x 0; 2; -1 |] (widen (norm_mixed x)) in
    let gate = Nx.index ~axis:1 0 wide and up = Nx.index ~axis:1 1 wide in
    narrow (Ops.silu gate *= up) += x

let load ~device format folder =
  Folder.assume folder
    [
      ("hidden_act", "silu");
      ("attention_bias", "false");
      ("mlp_bias", "false");
      ("rope_scaling", "null");
      ("rope_parameters/rope_type", "default");
    ];
  let count ?default name = Folder.count ?default folder name in
  let heads = count "num_attention_heads" in
  let size = count "head_dim" ~default:(count "hidden_size" / heads)
  and epsilon = Folder.number folder [ "rms_norm_eps" ]
  and base = Folder.number folder [ "rope_theta"; "rope_parameters/rope_theta" ]
  and is_tied = Folder.find folder "tie_word_embeddings" = Some "true"
  and checkpoint = Folder.checkpoint folder in
  let find name = Nx.Checkpoint.find checkpoint (name ^ ".weight") in
  let linear names = Weights.linear ~device format (List.map find names) in
  let norm name =
    let name = name ^ ".weight" in
    let scale = Nx.Checkpoint.get ~device Float32 checkpoint name in
    fun x -> Ops.rms_norm ~scale ~epsilon x
  in
  let words = find "model.embed_tokens" in
  let scores = if is_tied then words else find "lm_head" in
  let frequency i = base ** (-2. *. float i.(0) /. float size) in
  let frequencies = Nx.init Float32 [| size / 2 |] frequency in
  let score = Weights.linear ~device format [ scores ] in
  {
    device;
    words;
    layers = List.init (count "num_hidden_layers") (layer ~heads ~linear ~norm);
    head = Fun.compose score (norm "model.norm");
    shared_heads = count "num_key_value_heads" ~default:heads;
    frequencies = Nx.to_device device frequencies;
  }

let start ({ device; shared_heads; frequencies; _ } as model) ~capacity =
  let shape = [| 2; shared_heads; capacity; 2 * Nx.numel frequencies |] in
  let cache _ = Nx.create ~device Float32 shape in
  { model; caches = List.map cache model.layers; length = 0 }

let batch { device; frequencies; _ } ~first ~count =
  let positions start = Nx.arange ~device ~start Float32 (first + count) in
  let own = Nx.reshape [| count; 1; 1 |] (positions first) in
  let angles = Ops.mul own frequencies in
  let sin = Ops.sin angles in
  (* A token sees no later one. The logarithm of 0 is minus infinity. *)
  let mask () =
    let is_seen = Ops.less_equal (positions 0) (Nx.index ~axis:2 0 own) in
    Ops.log (Ops.cast Float32 is_seen)
  in
  {
    first;
    cos = Ops.cos angles;
    sin = Ops.concat ~axis:1 [ Ops.neg sin; sin ];
    mask = (if count > 1 then Some (mask ()) else None);
  }

let read ({ model; caches; length = first } as text) tokens =
  Nx.tidy @@ fun () ->
  let count = Array.length tokens in
  let (Any table) = model.words in
  let indices = Nx.of_array Int32 [| count |] (Array.map Int32.of_int tokens) in
  let words = Ops.cast Float32 (Ops.take ~axis:0 ~indices table) in
  let batch = batch model ~first ~count in
  let next x layer cache = Nx.tidy (fun () -> layer batch cache x) in
  text.length <- first + count;
  List.fold_left2 next (Nx.to_device model.device words) model.layers caches

let logits t states = Nx.tidy (fun () -> t.head states)
