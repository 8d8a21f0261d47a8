"""TRL's SFTTrainer, with its settings on the command line."""

from datasets import Dataset
from tokenizers import Tokenizer, models
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer, TrlParser

(arguments,) = TrlParser(SFTConfig).parse_args_and_config()
words = Tokenizer(models.WordLevel({"end": 0}, unk_token="end"))
config = LlamaConfig(
    vocab_size=100,
    hidden_size=512,
    intermediate_size=2048,
    num_hidden_layers=4,
    num_attention_heads=8,
)
SFTTrainer(
    model=LlamaForCausalLM(config),
    args=arguments,
    train_dataset=Dataset.from_dict({"input_ids": [[1] * 1024] * 16}),
    processing_class=PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end"),
).train()
